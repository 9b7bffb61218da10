#include "base/core/temporary.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>
#include "base/core/error.h"

namespace stepscope {

// Never freed, since a signal handler may be walking the list.
struct TemporaryPath::Node {
  const std::filesystem::path path;
  std::atomic<pid_t> owner;  // 0 once it is gone. A forked child must leave its parent's alone.
  Node* older = nullptr;

  static inline std::atomic<Node*> newest = nullptr;

  void Remove() {
    if (owner != getpid()) return;
    if (unlink(path.c_str()) != 0) rmdir(path.c_str());
    owner = 0;
  }
};

namespace {

void RemoveAndDie(int signal) {
  TemporaryPath::RemoveAll();
  std::signal(signal, SIG_DFL);
  raise(signal);
}

// Whoever handles or ignores a signal keeps it.
void HandleFatalSignals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ}) {
    struct sigaction before {};
    if (sigaction(signal, nullptr, &before) == 0 && before.sa_handler == SIG_DFL) std::signal(signal, RemoveAndDie);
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

std::filesystem::path MakeScratchFolder() {
  std::error_code ignored;
  std::string name = std::filesystem::temp_directory_path(ignored) / "stepscope-unpacked-XXXXXX";
  if (ignored || mkdtemp(name.data()) == nullptr) {
    throw EnvironmentError(fmt::format("cannot make a folder to unpack a file in: {}. Set TMPDIR to one that has room.",
                                       ignored ? ignored.message() : strerror(errno)));
  }
  return name;
}

std::filesystem::path UnusedNameIn(const std::filesystem::path& folder) {
  static std::atomic<int> serial;
  return folder / fmt::format(".stepscope-{}-{}.tmp", getpid(), serial++);
}

void TemporaryPath::RemoveAll() {
  for (Node* node = Node::newest; node != nullptr; node = node->older) node->Remove();
}

}  // namespace stepscope
