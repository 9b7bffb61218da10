// The wrapper's side of a snapshot folder.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "monitor/snapshot/snapshot.h"

namespace stepscope::snapshot {

struct Reading {
  // Never null. The same pointer comes back until the process publishes again. A file that cannot be read gives
  // State::kUnavailable and a reason.
  std::shared_ptr<const Snapshot> snapshot;
  bool alive = false;  // Dead and not `final`: it crashed, was killed, or left through _exit.
};

// All methods may be called from any thread, and none waits for an engine process unless it says so.
class Folder {
 public:
  // Makes a folder of mode 0700 in /dev/shm, else in the system's temporary folder; or else in `parent`, if given.
  // Throws EnvironmentError. The destructor removes the folder; processes that outlive it run on unharmed.
  explicit Folder(const std::filesystem::path& parent = {});
  ~Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // The latest snapshot of each process that has published, the dead too, ordered by pid. Only changed files are read.
  // A process appears when it initialises the GPU runtime, so none at all means that none has done so yet.
  std::vector<Reading> Read();

  // Removes a dead process's snapshot, so that an engine that keeps starting workers does not fill the folder.
  void Forget(ProcessId process);

  // Asks every process to hand CUPTI over, before torch.profiler starts, or to take it back after it has stopped.
  // Returns the request's number at once; processes see it within 0.1 s. Throws EnvironmentError on a full disk.
  // Resuming is best effort: `state` and `reason` tell how it went. ROCm processes acknowledge and carry on
  // collecting, since their SDK serves several tools at once.
  std::uint64_t RequestYield() { return Ask(true); }
  std::uint64_t RequestResume() { return Ask(false); }

  // Waits until each living process has carried that request out, and returns those that have not. A timeout of 0
  // only looks. Yielding takes a process up to about 3 s when CUPTI's flush stalls, so allow 10 s.
  std::vector<ProcessId> AwaitAcknowledgement(std::uint64_t request, std::chrono::milliseconds timeout);

 private:
  struct Entry {
    Reading reading;
    std::array<std::int64_t, 4> version{};  // Inode, size and time of the file that was read.
  };

  std::uint64_t Ask(bool yield);
  void Refresh(const std::filesystem::path& file, const Snapshot& named, Entry& entry) const;

  std::filesystem::path path_;
  std::mutex mutex_;
  std::map<std::pair<ProcessId, Vendor>, Entry> entries_;
  std::uint64_t last_request_ = 0;
};

}  // namespace stepscope::snapshot
