#include "monitor/supervisor/tap.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>

#include "base/core/error.h"
#include "base/core/files.h"

namespace stepscope::supervisor {
namespace {

// Workers often print their last lines just after the engine's first process has exited.
constexpr auto kLateOutputWait = std::chrono::milliseconds(200);
// This many reads empty the largest pipe, however slow our own reader is.
constexpr int kReadsToDrain = 20;

bool OpenTerminal(int model, int& ours, int& engines) {
  termios mode{};
  if (tcgetattr(model, &mode) != 0) return false;
  mode.c_oflag &= ~OPOST;  // The real terminal turns newlines into CR LF; ours must not do so first.
  if (openpty(&ours, &engines, nullptr, &mode, nullptr) != 0) return false;
  fcntl(ours, F_SETFD, FD_CLOEXEC);
  fcntl(engines, F_SETFD, FD_CLOEXEC);
  return true;
}

}  // namespace

Tap::Tap(int target, Event::Kind kind, EventQueue& events)
    : target_(target), kind_(kind), events_(events), finish_(eventfd(0, EFD_CLOEXEC)) {
  if (int ends[2]; !OpenTerminal(target, our_end_, engine_end_) && pipe2(ends, O_CLOEXEC) == 0) {
    our_end_ = ends[0];
    engine_end_ = ends[1];
  }
  if (our_end_ < 0 || finish_ < 0) {
    throw EnvironmentError(std::string("cannot make a pipe for the engine's console: ") + strerror(errno) +
                           ". Raise ulimit -n.");
  }
  fcntl(our_end_, F_SETFL, O_NONBLOCK);
  CopyWindowSize();
}

void Tap::CopyWindowSize() const {
  if (winsize size{}; !done_ && ioctl(target_, TIOCGWINSZ, &size) == 0) ioctl(our_end_, TIOCSWINSZ, &size);
}

Tap::Step Tap::CopySome(bool observed) const {
  char buffer[1 << 16];
  const ssize_t count = read(our_end_, buffer, sizeof buffer);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Step::kEmpty;
  if (count <= 0) return Step::kEnded;
  const std::string_view bytes(buffer, count);
  if (observed) events_.Push(kind_, 0, bytes);
  // If the reader has left, as in `engine | head`, the engine must see that. A full disk is no reason to stop it.
  return WriteAll(target_, bytes) == EPIPE ? Step::kEnded : Step::kCopied;
}

void Tap::Pump() {
  close(engine_end_);
  Step step = Step::kEmpty;
  pollfd watched[] = {{our_end_, POLLIN}, {finish_, POLLIN}};
  while (step != Step::kEnded && watched[1].revents == 0) {
    poll(watched, 2, -1);
    step = CopySome(true);
  }
  const auto deadline = std::chrono::steady_clock::now() + kLateOutputWait;
  for (int reads = 0; step != Step::kEnded; ++reads) {
    const bool drained = step == Step::kEmpty || reads > kReadsToDrain;
    if (drained && std::chrono::steady_clock::now() > deadline) break;
    poll(watched, 1, 20);
    step = CopySome(true);
  }
  if (step != Step::kEnded) ServeSurvivors();
  done_ = true;
  close(our_end_);
}

// Processes that outlive the engine still hold its end of the pipe. They would die of SIGPIPE when we exit, so a forked
// child keeps copying for them.
void Tap::ServeSurvivors() const {
  if (fork() != 0) return;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    if (descriptor != our_end_ && descriptor != target_) close(descriptor);
  }
  for (pollfd readable{our_end_, POLLIN}; CopySome(false) != Step::kEnded;) poll(&readable, 1, -1);
  _exit(0);
}

void Tap::Finish() const { eventfd_write(finish_, 1); }

bool StreamsAreMerged() {
  struct stat out = {}, err = {};
  if (fstat(STDOUT_FILENO, &out) != 0 || fstat(STDERR_FILENO, &err) != 0) return false;
  const bool discarded = S_ISCHR(out.st_mode) && !isatty(STDOUT_FILENO);
  return out.st_dev == err.st_dev && out.st_ino == err.st_ino && !discarded;
}

}  // namespace stepscope::supervisor
