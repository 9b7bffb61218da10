#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "diagnosis/logs/load_tracker.h"
#include "diagnosis/logs/sample_writer.h"

namespace stepscope::logs {

// Reads the load of an engine that logs when each request takes and frees a slot, as llama-server does.
//
// A sample ends wherever the number of busy slots changes. A request's tokens are counted when it ends. Decode steps
// are steady while no slot changes hands and every busy slot is known to be past its prompt. Older builds free a slot
// just before they log its timings, and newer ones just after.
//
// The queue is not logged. But requests and steps take their task numbers from one counter, so a request that takes a
// slot had been waiting if its number is older than the steps of the request that just freed that slot.
class SlotTracker : public LoadTracker {
 public:
  explicit SlotTracker(SampleWriter& writer) : writer_(writer) {}

  Nanos Add(const LoadLine& line) override;
  void Finish(Nanos running_until) override;
  bool LogsEveryRequest() const override { return false; }

 private:
  struct Slot {
    bool busy = false, decoding = false;
    double task = 0;
    double others = 0;  // The requests that were running when it was taken.
    Nanos taken_ns = 0, progress_ns = 0;
    double decoded = 0;        // At `progress_ns`.
    double shared_tokens = 0;  // What its prompt shares with the slot's last one, if the log says.
  };
  // The timings of the request that is about to free its slot.
  struct Timings {
    std::optional<double> prompt_tokens, decoded, accepted, drafted;
    Nanos prompt = 0, decode = 0;
  };
  struct Release {
    std::size_t slot = 0;
    Figures figures;
  };

  void Take(Slot& slot, const Figures& figures);
  void AddProgress(Slot& slot, const Figures& figures);
  // Ends the request whose release or timings were the latest lines, if there is one.
  void EndRequest();
  void Free(Slot& slot, const Figures& figures);
  void NoteRecomputedPrefix(double tokens, const Timings& timings);
  bool AllDecode() const;
  // Holds back a new sample that ends now.
  vitals::Sample& BeginSample();
  void WriteHeld();

  SampleWriter& writer_;
  std::vector<Slot> slots_;
  double running_ = 0;
  Timings timings_;
  std::optional<Release> released_;  // Its timings may still follow.
  bool has_times_ = false, speculates_ = false, timings_come_first_ = false;
  Nanos now_ = 0;
  Nanos changed_ns_ = 0;  // The latest time at which a slot changed hands, or a prompt ended.
  // The samples since a slot was last taken. They get a queue if the next request to take one had been waiting.
  std::vector<vitals::Sample> held_;
  double fresh_task_ = 0;  // A task with a lower number arrived well before the latest request ended.
};

}  // namespace stepscope::logs
