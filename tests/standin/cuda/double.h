// The state of the CUPTI double. It proves our logic and nothing about CUPTI: each rule names its source.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "tests/standin/cuda/records.h"
#include "tests/standin/line.h"

namespace stepscope::standin {

struct Buffer {
  std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  std::size_t used = 0;
  bool unfinished = false;  // Holds a record without times, so only a forced flush delivers it.
};

struct Double {
  // Never held during a callback, except that for a new buffer: Kineto's notes on deadlocks show the real one holding
  // a lock there, and with it TSan catches a client that calls CUPTI under a lock of its own.
  std::recursive_mutex mutex;
  std::condition_variable_any changed;

  CUpti_CallbackFunc subscriber = nullptr;
  std::set<std::pair<int, CUpti_CallbackId>> callbacks;
  CUpti_BuffersCallbackRequestFunc requested = nullptr;
  CUpti_BuffersCallbackCompleteFunc completed = nullptr;
  std::atomic<CUpti_TimestampCallbackFunc> clock = nullptr;
  std::set<int> enabled;
  // cupti_activity.h of 13.5: enabling GRAPH_TRACE chooses this for the session. Disabling it only stops those records.
  bool traces_whole_graphs = false;

  Buffer current;
  std::deque<Buffer> full;
  int delivering = 0;
  bool worker_started = false;
  std::size_t dropped = 0;

  // Set by the script.
  std::map<std::string, CUptiResult> failures;  // By function, or "cuptiActivityEnable/KIND".
  std::uint32_t version = CUPTI_API_VERSION;
  bool flush_stalls = false;
  bool shut_down = false;
  std::atomic<std::size_t> padding = 0;  // A future release's longer records.
  std::atomic<decltype(&cuptiActivityGetNextRecord)> referee = nullptr;
  std::atomic<std::int64_t> refereed = 0;
};

// Never destroyed: records may come after exit.
Double& TheDouble();

// Writes the record if its kind is enabled, or `unasked`. Full buffers go to a worker thread.
void Emit(const void* record, std::size_t size, bool unasked = false);
// Delivers on the calling thread, and waits for the worker.
void Drain(bool forced);
void Deliver(const Buffer& buffer);
// Calls the subscriber if it asked for that callback.
void Notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
// A time in the clock that CUPTI now uses.
std::uint64_t Stamp(std::uint64_t epoch_ns);
// CUPTI's guide forbids a flush from any callback.
extern thread_local bool in_callback;

// "start old", "start new" or "stop".
void PlayKineto(Line& line);

}  // namespace stepscope::standin
