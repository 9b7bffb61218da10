#include "base/os/guard.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/core/error.h"
#include "base/os/kernel_files.h"

namespace stepscope::os {
namespace {

void CloseAllBut(const std::vector<int>& kept) {
  for (const int descriptor : ListIds("/proc/self/fd")) {
    if (descriptor > STDERR_FILENO && std::find(kept.begin(), kept.end(), descriptor) == kept.end()) close(descriptor);
  }
  const int null_device = open("/dev/null", O_RDWR);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null_device, standard);
  if (null_device > STDERR_FILENO) close(null_device);
}

[[noreturn]] void FailToFork() {
  throw EnvironmentError(std::string("cannot start a process: ") + std::strerror(errno) + ". Check `ulimit -a`.");
}

}  // namespace

Companion::Companion(const char* name, std::vector<int> shared_descriptors, const std::function<int(int)>& body) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) FailToFork();
  pid_ = fork();
  if (pid_ == 0) {
    setsid();
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) std::signal(signal, SIG_IGN);
    prctl(PR_SET_NAME, name);  // With another name, the copy survives `pkill -9 stepscope`.
    close(ends[1]);
    shared_descriptors.push_back(ends[0]);
    try {
      CloseAllBut(shared_descriptors);
      _exit(body(ends[0]));
    } catch (...) {
      _exit(1);
    }
  }
  close(ends[0]);
  lifeline_ = ends[1];
  if (pid_ < 0) {
    close(lifeline_);
    FailToFork();
  }
}

void Companion::Notify() const { send(lifeline_, "!", 1, MSG_NOSIGNAL); }

bool Companion::Release() {
  if (lifeline_ < 0) return true;
  close(std::exchange(lifeline_, -1));
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

Guard::Guard(const std::function<void()>& clean_up)
    : companion_("capture-guard", {}, [&](int lifeline) {
        char message = 0;
        if (read(lifeline, &message, 1) != 1) clean_up();
        return 0;
      }) {}

}  // namespace stepscope::os
