#include "monitor/snapshot/folder.h"

#include <sys/stat.h>

#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/core/error.h"
#include "monitor/snapshot/encoding.h"
#include "monitor/snapshot/system.h"

namespace stepscope::snapshot {

Folder::Folder(const std::filesystem::path& parent) {
  std::error_code ignored;
  std::vector<std::filesystem::path> parents = {parent};
  if (parent.empty()) parents = {"/dev/shm", std::filesystem::temp_directory_path(ignored), "/tmp"};
  for (const std::filesystem::path& candidate : parents) {
    // The path must be absolute, because the engine may change its working folder.
    std::string name = std::filesystem::absolute(candidate / "stepscope-XXXXXX", ignored);
    if (!candidate.empty() && mkdtemp(name.data()) != nullptr) {
      path_ = name;
      return;
    }
  }
  throw EnvironmentError("cannot make a folder for GPU figures in " + parents.front().string() + ": " +
                         std::strerror(errno) + ". Make it writable, or pass --no-inject.");
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void Folder::Refresh(const std::filesystem::path& file, const Snapshot& named, Entry& entry) const {
  // This is checked before the file is read, so that a process found dead has already written its last file.
  entry.reading.alive = (!entry.reading.snapshot || entry.reading.alive) && IsAlive(named.process);

  struct stat status {};
  stat(file.c_str(), &status);
  const std::array<std::int64_t, 4> version = {static_cast<std::int64_t>(status.st_ino), status.st_size,
                                               status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  if (entry.reading.snapshot && version == entry.version) return;

  const std::optional<std::string> bytes = ReadPlainFile(file);
  if (!bytes && entry.reading.snapshot) return;  // Try again later; we may be out of descriptors.
  std::optional<Snapshot> snapshot = bytes ? Decode(*bytes) : std::nullopt;
  if (!snapshot) {
    // Cumulative figures must never fall, so the last ones that were read are kept.
    snapshot = entry.reading.snapshot ? *entry.reading.snapshot : named;
    snapshot->state = State::kUnavailable;
    snapshot->reason = bytes && bytes->empty()
                           ? "the process cannot write to " + path_.parent_path().string() +
                                 ", which is probably full; free some space (in Docker, raise --shm-size)"
                           : "its figures cannot be read; check that the injected library and the program come from "
                             "the same release and run as the same user";
  }
  if (bytes) entry.version = version;
  entry.reading.snapshot = std::make_shared<const Snapshot>(std::move(*snapshot));
}

std::vector<Reading> Folder::Read() {
  const std::lock_guard lock(mutex_);
  std::error_code error;
  for (std::filesystem::directory_iterator file(path_, error), end; !error && file != end; file.increment(error)) {
    if (const std::optional<Snapshot> named = ParseFileName(file->path().filename().native())) {
      entries_.try_emplace({named->process, named->vendor});
    }
  }
  // A listing can miss a file that is being replaced, so the known files are opened by name.
  std::vector<Reading> readings;
  for (auto& [key, entry] : entries_) {
    Refresh(path_ / FileName(key.first, key.second), {.process = key.first, .vendor = key.second}, entry);
    readings.push_back(entry.reading);
  }
  return readings;
}

void Folder::Forget(ProcessId process) {
  const std::lock_guard lock(mutex_);
  for (const Vendor vendor : {Vendor::kCuda, Vendor::kRocm}) {
    std::error_code ignored;
    std::filesystem::remove(path_ / FileName(process, vendor), ignored);
    std::filesystem::remove(path_ / (FileName(process, vendor) + ".new"), ignored);
    entries_.erase({process, vendor});
  }
}

std::uint64_t Folder::SendRequest(bool yield) {
  const std::lock_guard lock(mutex_);
  if (const int error = ReplaceFile(path_ / kRequestFile, EncodeRequest({last_request_ + 1, yield}))) {
    throw EnvironmentError("cannot write to " + path_.string() + ": " + std::strerror(error) +
                           ". Free some space there and try again.");
  }
  return ++last_request_;
}

std::vector<ProcessId> Folder::AwaitAcknowledgement(std::uint64_t request, std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (true) {
    std::vector<ProcessId> pending;
    for (const auto& [snapshot, alive] : Read()) {
      if (alive && !snapshot->final && snapshot->acknowledged < request) pending.push_back(snapshot->process);
    }
    if (pending.empty() || std::chrono::steady_clock::now() >= deadline) return pending;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace stepscope::snapshot
