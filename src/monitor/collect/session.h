#pragma once

#include <condition_variable>
#include <mutex>
#include <string>

#include "monitor/collect/tally.h"
#include "monitor/collect/worker.h"
#include "monitor/snapshot/injection.h"
#include "monitor/snapshot/snapshot.h"

namespace stepscope::collect {

// A vendor's library, as a session sees it. Each call may block, and Flush may overlap the others.
class Source {
 public:
  virtual ~Source() = default;
  // Has records delivered. `forced` is for the end of collection: unfinished records come too.
  virtual void Flush(bool forced) = 0;
  virtual void Yield() {}
  virtual void Resume() {}
  // Called once an interval, also while a flush is stalled.
  virtual void Watch() {}
};

// One vendor's collection in this process, on three threads: one publishes and never calls the vendor, one flushes,
// and one yields and resumes. So a stalled flush stops neither the figures nor a yield.
//
// A session is never destroyed, because the vendor may call back during and after exit.
class Session {
 public:
  Session(snapshot::Vendor vendor, snapshot::Options options);

  const snapshot::Options& options() const { return options_; }
  // A forked child has our memory, perhaps with a lock held, but not our threads. It must touch nothing else here.
  bool InForkedChild() const;

  // Whether the wrapper wanted a yield before this process began. Call it once, before Start.
  bool StartsYielded();
  // Without a source, it only publishes why it does not collect.
  void Start(Source* source);
  // A forced flush that waits a bounded time. Returns whether it ended.
  bool FlushForced();
  // At exit: the last flush and snapshot, within a bounded time.
  void Finish();

  // Never call the vendor from `use`: its callbacks take the same lock.
  template <typename Use>
  auto WithTally(Use use) {
    const std::lock_guard lock(tally_mutex_);
    return use(tally_);
  }
  // Changes what is published beside the figures, and has it published soon.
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

  // The publishing thread's own.
  std::uint64_t request_taken_ = 0;
  bool folder_gone_ = false;

  std::mutex tally_mutex_;
  Tally tally_;

  std::mutex mutex_;  // For all below.
  std::condition_variable changed_;
  snapshot::Snapshot status_;
  bool dirty_ = true;
  bool running_ = false;
  bool finishing_ = false;
};

}  // namespace stepscope::collect
