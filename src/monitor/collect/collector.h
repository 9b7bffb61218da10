#pragma once

#include <condition_variable>
#include <mutex>
#include <string>

#include "monitor/collect/tally.h"
#include "monitor/collect/worker.h"
#include "monitor/snapshot/injection.h"
#include "monitor/snapshot/snapshot.h"

namespace stepscope::collect {

// The interface to a vendor's tracing library. Each call may block, and Flush may run at the same time as the others.
class Source {
 public:
  virtual ~Source() = default;
  // Makes the library deliver its records. A forced flush, at the end of collection, also delivers unfinished ones.
  virtual void Flush(bool forced) = 0;
  virtual void Yield() {}
  virtual void Resume() {}
  // This is called once in each interval, even while a flush is stalled.
  virtual void CheckHealth() {}
};

// Runs one vendor's collection in this process, on three threads. One publishes snapshots and never calls the vendor,
// one flushes, and one yields CUPTI to another profiler and resumes. A stalled flush therefore stops neither the
// snapshots nor a yield.
//
// A collector is never destroyed, because the vendor may call back during and after exit.
class Collector {
 public:
  Collector(snapshot::Vendor vendor, snapshot::Options options);

  const snapshot::Options& options() const { return options_; }
  // A forked child has our memory, perhaps with a lock held, but not our threads. It must call nothing else here.
  bool InForkedChild() const;

  // Returns whether the wrapper asked for a yield before this process began. Call it once, before Start.
  bool StartsYielded();
  // With a null source, the collector only publishes why it does not collect.
  void Start(Source* source);
  // Forces a flush and waits for a bounded time. Returns whether the flush ended.
  bool FlushForced();
  // Makes the last flush and snapshot within a bounded time. Call it at exit.
  void Finish();

  // Never call the vendor from `use`, because the vendor's callbacks take the same lock.
  template <typename Use>
  auto WithTally(Use use) {
    const std::lock_guard lock(tally_mutex_);
    return use(tally_);
  }
  // Changes the status that is published beside the figures, and schedules a snapshot.
  template <typename Change>
  void Update(Change change) {
    const std::lock_guard lock(mutex_);
    change(status_);
    dirty_ = true;
    changed_.notify_all();
  }
  void SetState(snapshot::State state, std::string reason = {});
  void AddNote(const std::string& note);

 private:
  void Run();
  void FollowRequest();
  void Publish(bool final);

  const snapshot::Options options_;
  const snapshot::ProcessId process_;
  Source* source_ = nullptr;
  Worker flusher_;
  Worker controller_;

  // Only the publishing thread uses these two.
  std::uint64_t request_taken_ = 0;
  bool folder_gone_ = false;

  std::mutex tally_mutex_;
  Tally tally_;

  std::mutex mutex_;  // Guards the members below.
  std::condition_variable changed_;
  snapshot::Snapshot status_;
  bool dirty_ = true;
  bool running_ = false;
  bool finishing_ = false;
};

}  // namespace stepscope::collect
