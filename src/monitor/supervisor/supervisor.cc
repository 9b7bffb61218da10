#include "monitor/supervisor/supervisor.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <list>
#include <optional>
#include <thread>
#include <utility>

#include "base/core/error.h"
#include "base/core/files.h"
#include "monitor/supervisor/tap.h"

namespace stepscope::supervisor {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::seconds;

constexpr seconds kForever(1'000'000'000);
constexpr seconds kDrainTimeout(2);
constexpr seconds kObserverExitTimeout(15);

bool AsksToStop(int signal) { return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT; }

// Returns all signals except our own faults, and the two with which a terminal stops a background job.
sigset_t HandledSignals() {
  sigset_t set;
  sigfillset(&set);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTTIN, SIGTTOU}) sigdelset(&set, signal);
  return set;
}

int StatusOfFailedStart(int cause) { return cause == ENOENT ? 127 : 126; }

pid_t Fork() {
  const pid_t pid = fork();
  if (pid < 0)
    throw EnvironmentError(fmt::format("cannot start a process: {}. Check memory and ulimit -u.", strerror(errno)));
  return pid;
}

class Supervisor {
 public:
  Supervisor(const Launch& launch, Progress& progress) : launch_(launch), progress_(progress) {
    sigprocmask(SIG_BLOCK, &handled_, &inherited_mask_);
    inherited_child_action_ = signal(SIGCHLD, SIG_DFL);
    StartObserver();
    events_.emplace(channel_);
    if (!StreamsAreMerged()) taps_.emplace_back(STDOUT_FILENO, Event::kStdout, *events_);
    taps_.emplace_back(STDERR_FILENO, Event::kStderr, *events_);
  }

  int Run() {
    const int cause = StartEngine();
    if (cause == 0) {
      events_->Push(Event::kStarted, engine_);
      std::thread(&EventQueue::Deliver, &*events_).detach();
      for (Tap& tap : taps_) std::thread(&Tap::Pump, &tap).detach();
      while (!status_) HandleNextSignal(kForever);
      Shutdown();
    }
    shutdown(channel_, SHUT_RDWR);
    interrupted_ = false;
    WaitUntil([this] { return observer_ == 0; }, seconds(5));
    if (observer_ != 0) kill(observer_, SIGKILL);
    while (!status_) HandleNextSignal(kForever);
    if (cause == 0) return *status_;
    throw Error(
        static_cast<ExitStatus>(StatusOfFailedStart(cause)),
        fmt::format("cannot run {}: {}. Check the command and PATH.", launch_.command.words[0], strerror(cause)));
  }

 private:
  void StartObserver() {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
      throw EnvironmentError(fmt::format("cannot make a socket: {}. Raise ulimit -n.", strerror(errno)));
    }
    observer_ = Fork();
    if (observer_ == 0) {
      close(ends[0]);
      setpgid(0, 0);  // The observer can then save the last state when our whole process group is killed.
      signal(SIGTTOU, SIG_IGN);
      const int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
      dup2(nowhere, STDIN_FILENO);
      dup2(nowhere, STDOUT_FILENO);
      try {
        launch_.observe(ends[1]);
      } catch (const std::exception& error) {
        progress_.Warn(std::string("monitoring has stopped, but the engine keeps running: ") + error.what());
      }
      _exit(0);
    }
    close(ends[1]);
    channel_ = ends[0];
    for (const int descriptor : launch_.observer_only) close(descriptor);
  }

  // Returns 0, or the errno if the command could not be run.
  int StartEngine() {
    int failure[2] = {-1, -1};
    if (pipe2(failure, O_CLOEXEC) != 0) throw EnvironmentError("cannot make a pipe. Raise ulimit -n.");
    const pid_t supervisor = getpid();
    engine_ = Fork();
    if (engine_ == 0) {
      // SIGKILL cannot be forwarded, and an engine left behind would hold its GPUs with nowhere to write.
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != supervisor) _exit(1);
      const int cause = Execute();
      WriteAll(failure[1], {reinterpret_cast<const char*>(&cause), sizeof cause});
      _exit(StatusOfFailedStart(cause));
    }
    close(failure[1]);
    int cause = 0;
    const bool failed = read(failure[0], &cause, sizeof cause) > 0;
    close(failure[0]);
    return failed ? cause : 0;
  }

  // Returns only on failure, with the errno.
  int Execute() const {
    dup2(taps_.front().engine_end(), STDOUT_FILENO);
    dup2(taps_.back().engine_end(), STDERR_FILENO);
    signal(SIGCHLD, inherited_child_action_);
    sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
    return os::Execute(launch_.command);
  }

  void HandleNextSignal(std::chrono::milliseconds timeout) {
    siginfo_t info{};
    const timespec wait{timeout.count() / 1000, timeout.count() % 1000 * 1'000'000};
    const int number = sigtimedwait(&handled_, &info, &wait);
    if (number < 0) return;
    if (number == SIGCHLD) return Reap();
    if (number == SIGWINCH) {
      for (const Tap& tap : taps_) tap.CopyWindowSize();
    }
    if (AsksToStop(number)) {
      asked_to_stop_ = Clock::now();
      interrupted_ = status_.has_value();
      if (!status_) events_->Push(Event::kStopping, number);
    }
    // The engine shares our process group, so a signal from the keyboard or from the engine has already reached it.
    const bool from_keyboard =
        info.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT || number == SIGTSTP);
    const bool from_within = info.si_code == SI_USER && (info.si_pid == engine_ || info.si_pid == getpid());
    if (!status_ && !from_keyboard && !from_within) kill(engine_, number);
    if (number == SIGTSTP) raise(SIGSTOP);
  }

  // A container's first process inherits every orphan, and must reap those too.
  void Reap() {
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == engine_) status_ = status;
      if (pid != observer_) continue;
      observer_ = 0;
      if (status == 0 || status_) continue;
      // The warning has its own thread, since standard error may be blocked.
      std::thread(&Progress::Warn, &progress_,
                  "the monitoring process " + os::DescribeExit(status) + "; the engine runs on")
          .detach();
    }
  }

  template <typename Condition>
  void WaitUntil(Condition done, seconds limit) {
    const auto start = Clock::now();
    while (!done() && !interrupted_ && Clock::now() - start < limit) {
      HandleNextSignal(std::chrono::milliseconds(Clock::now() - start < seconds(1) ? 2 : 100));
    }
  }

  void Shutdown() {
    const bool requested = asked_to_stop_ && Clock::now() - *asked_to_stop_ < kMaxShutdown;
    const auto drained = [this] { return std::all_of(taps_.begin(), taps_.end(), std::mem_fn(&Tap::done)); };
    for (const Tap& tap : taps_) tap.Finish();
    WaitUntil(drained, kDrainTimeout);
    events_->Push(requested ? Event::kStopped : Event::kExited, *status_);
    // A second signal must not lose the last state, which takes a moment to save.
    const bool stop_now = std::exchange(interrupted_, false);
    WaitUntil([this] { return observer_ == 0; }, stop_now                       ? seconds(2)
                                                 : launch_.linger && !requested ? kForever
                                                                                : kObserverExitTimeout);
    // Output that a slow reader has not taken yet is dropped only if we were told to stop.
    if (!stop_now) WaitUntil(drained, requested ? kDrainTimeout : kForever);
  }

  const Launch& launch_;
  Progress& progress_;
  const sigset_t handled_ = HandledSignals();
  sigset_t inherited_mask_{};
  sighandler_t inherited_child_action_ = SIG_DFL;
  pid_t observer_ = 0;
  pid_t engine_ = 0;
  int channel_ = -1;
  std::optional<EventQueue> events_;
  std::list<Tap> taps_;
  std::optional<int> status_;
  std::optional<Clock::time_point> asked_to_stop_;
  bool interrupted_ = false;  // A signal to stop arrived after the engine's exit.
};

}  // namespace

void OpenMissingStreams() {
  for (int descriptor = 0; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

int Supervise(const Launch& launch, Progress& progress) {
  // It is never destroyed, since its threads may be blocked on a reader until the process ends.
  static auto* const supervisor = new Supervisor(launch, progress);
  return supervisor->Run();
}

void ExitLike(int wait_status) {
  if (!WIFSIGNALED(wait_status)) _exit(WEXITSTATUS(wait_status));
  const int number = WTERMSIG(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // Our core file would replace the engine's.
  signal(number, SIG_DFL);
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, number);
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  raise(number);
  _exit(128 + number);  // A container's first process is immune to its own signals.
}

}  // namespace stepscope::supervisor
