#include "base/core/temporary.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "base/core/error.h"

namespace stepscope {

// Nodes are never freed, because a signal handler may be walking the list.
struct TemporaryPath::Node {
  const std::filesystem::path path;
  std::atomic<pid_t> owner;  // This is 0 once the path is removed. A forked child must not remove its parent's paths.
  Node* older = nullptr;

  static inline std::atomic<Node*> newest = nullptr;

  void Remove() {
    if (owner != getpid()) return;
    if (unlink(path.c_str()) != 0) rmdir(path.c_str());
    owner = 0;
  }
};

namespace {

void RemoveAllAndExit(int signal) {
  TemporaryPath::RemoveAll();
  std::signal(signal, SIG_DFL);
  raise(signal);
}

// A signal that already has a handler, or is ignored, is left as it is.
void HandleFatalSignals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ}) {
    struct sigaction before {};
    if (sigaction(signal, nullptr, &before) == 0 && before.sa_handler == SIG_DFL) std::signal(signal, RemoveAllAndExit);
  }
}

constexpr std::string_view kRandomPart = "XXXXXX";

// The prefix names the host, because other machines that share the folder do not see our locks.
std::string ScratchPrefix() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, sizeof host - 1);
  return fmt::format("stepscope-scratch-{}-", host);
}

int OpenFolder(const std::filesystem::path& path) {
  return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

std::filesystem::path MakeLockedFolder(int& lock) {
  for (;;) {
    std::error_code error;
    std::string name = std::filesystem::temp_directory_path(error) / (ScratchPrefix() += kRandomPart);
    if (error || mkdtemp(name.data()) == nullptr) {
      throw EnvironmentError(
          fmt::format("cannot make a folder to unpack a file in: {}. Set TMPDIR to one that has room.",
                      error ? error.message() : strerror(errno)));
    }
    lock = OpenFolder(name);
    flock(lock, LOCK_EX);  // Where the file system has no locks, no other run can take one either.
    // Before the lock was taken, another run may have removed the folder as abandoned.
    if (access(name.c_str(), F_OK) == 0) return name;
    close(lock);
  }
}

}  // namespace

TemporaryPath::TemporaryPath(std::filesystem::path path) : node_(new Node{std::move(path), getpid(), Node::newest}) {
  while (!Node::newest.compare_exchange_weak(node_->older, node_)) {
  }
  HandleFatalSignals();
}

TemporaryPath::~TemporaryPath() { node_->Remove(); }

const std::filesystem::path& TemporaryPath::path() const { return node_->path; }

ScratchFolder::ScratchFolder() : folder_(MakeLockedFolder(lock_)) {}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path(), ignored);
  close(lock_);
}

void ScratchFolder::RemoveAbandoned() {
  const std::string prefix = ScratchPrefix();
  std::error_code error, ignored;
  for (std::filesystem::directory_iterator at(std::filesystem::temp_directory_path(ignored), error), end;
       !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (!name.starts_with(prefix) || name.size() != prefix.size() + kRandomPart.size()) continue;
    const int lock = OpenFolder(at->path());
    if (lock < 0) continue;
    struct stat status {};
    if (fstat(lock, &status) == 0 && status.st_uid == geteuid() && flock(lock, LOCK_EX | LOCK_NB) == 0)
      std::filesystem::remove_all(at->path(), ignored);
    close(lock);
  }
}

std::filesystem::path UnusedNameIn(const std::filesystem::path& folder) {
  static std::atomic<int> serial;
  return folder / fmt::format(".stepscope-{}-{}.tmp", getpid(), serial++);
}

void TemporaryPath::RemoveAll() {
  for (Node* node = Node::newest; node != nullptr; node = node->older) node->Remove();
}

}  // namespace stepscope
