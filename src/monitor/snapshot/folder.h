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
  // This is never null, and stays the same pointer until the process publishes again. A file that cannot be read gives
  // State::kUnavailable and a reason.
  std::shared_ptr<const Snapshot> snapshot;
  bool alive = false;  // A dead process whose snapshot is not `final` crashed, was killed or called _exit.
};

// Any thread may call these methods. Only AwaitAcknowledgement waits for the engine's processes.
class Folder {
 public:
  // Creates a folder with mode 0700 in `parent`, or by default in /dev/shm or else the system's temporary folder.
  // Throws EnvironmentError. The destructor removes the folder, which does not harm processes that outlive it.
  explicit Folder(const std::filesystem::path& parent = {});
  ~Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Returns the latest snapshot of each process that has published one, including dead processes, ordered by pid. Only
  // changed files are read. A process first appears when it initialises the GPU runtime.
  std::vector<Reading> Read();

  // Removes a dead process's snapshot, so that an engine that keeps starting workers does not fill the folder.
  void Forget(ProcessId process);

  // These ask every process to release CUPTI before torch.profiler starts, or to take it back afterwards. They return
  // the request's number at once, and processes see the request within 0.1 s. They throw EnvironmentError on a full
  // disk. Resuming can fail, which a snapshot's `state` and `reason` then show. ROCm processes acknowledge and keep
  // collecting, since their SDK serves several tools at once.
  std::uint64_t RequestYield() { return SendRequest(true); }
  std::uint64_t RequestResume() { return SendRequest(false); }

  // Waits until each living process has carried out the request, and returns those that have not. A timeout of 0 only
  // checks. A process takes up to about 3 s to yield when CUPTI's flush stalls, so allow 10 s.
  std::vector<ProcessId> AwaitAcknowledgement(std::uint64_t request, std::chrono::milliseconds timeout);

 private:
  struct Entry {
    Reading reading;
    std::array<std::int64_t, 4> version{};  // Inode, size and time of the file that was read.
  };

  std::uint64_t SendRequest(bool yield);
  void Refresh(const std::filesystem::path& file, const Snapshot& named, Entry& entry) const;

  std::filesystem::path path_;
  std::mutex mutex_;
  std::map<std::pair<ProcessId, Vendor>, Entry> entries_;
  std::uint64_t last_request_ = 0;
};

}  // namespace stepscope::snapshot
