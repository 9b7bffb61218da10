#include "base/os/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <utility>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/os/clock.h"
#include "base/os/kernel_files.h"
#include "base/os/process_tree.h"

namespace stepscope::os {
namespace {

constexpr int kReapEveryMs = 20;
// A process that is freeing GPU memory can take this long to exit, even after SIGKILL.
constexpr std::chrono::seconds kExitTimeout{60};

void SendNumber(int descriptor, int number) {
  [[maybe_unused]] const ssize_t count = write(descriptor, &number, sizeof number);
}

[[noreturn]] void ExecuteInChild(const Command& command, int output, int exec_error) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGTERM);  // This covers the case that the keeper itself is killed.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) std::signal(signal, SIG_DFL);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  SendNumber(exec_error, Execute(command));
  _exit(127);
}

// Python's resource tracker is such a process, and ends only after its parent.
bool IgnoresTermination(pid_t pid) {
  constexpr std::string_view kKey = "SigIgn:\t";
  const std::string status = ReadText(fmt::format("/proc/{}/status", pid));
  const std::size_t at = status.find(kKey);
  if (at == std::string::npos) return false;
  return (LeadingNumber<std::uint64_t>(status.substr(at + kKey.size()), 16).value_or(0) >> (SIGTERM - 1) & 1) != 0;
}

class Keeper {
 public:
  Keeper(pid_t command, int status_pipe) : command_(command), status_pipe_(status_pipe) {}

  int Run(int lifeline, std::chrono::milliseconds grace, StopOrder order) {
    pollfd closed{.fd = lifeline, .events = POLLIN};
    while (poll(&closed, 1, kReapEveryMs) <= 0) Reap();
    order == StopOrder::kChildrenFirst ? TerminateChildrenFirst(grace) : SignalAll(SIGTERM);
    const Stopwatch waiting;
    while (Reap()) {
      const auto waited = FromSeconds(waiting.Seconds());
      if (waited > grace + kExitTimeout) return 1;
      if (waited > grace) SignalAll(SIGKILL);
      poll(nullptr, 0, kReapEveryMs);
    }
    return 0;
  }

 private:
  // Returns whether any process is left.
  bool Reap() {
    int status = 0;
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, &status, WNOHANG)) > 0) {
      if (reaped == command_) status_ = status;
    }
    const bool any_left = reaped == 0;
    // A script may put the server in the background and succeed.
    if (status_ && (*status_ != 0 || !any_left) && !std::exchange(reported_, true)) SendNumber(status_pipe_, *status_);
    return any_left;
  }

  // Returns once every process has been sent SIGTERM. After `timeout`, parents no longer wait for their children.
  void TerminateChildrenFirst(std::chrono::milliseconds timeout) {
    ProcessTree tree(getpid());
    std::map<pid_t, pid_t> parents;  // This covers the unfinished processes, but not any that they start later.
    std::set<int> suspended;
    for (const pid_t pid : tree.Refresh()) {
      const std::optional<ProcessStat> stat = ReadProcessStat("", pid);
      if (pid == getpid() || !stat) continue;
      kill(pid, SIGSTOP);
      suspended.insert(pid);
      parents[pid] = stat->parent;
    }
    for (const Stopwatch waiting; !suspended.empty(); poll(nullptr, 0, kReapEveryMs)) {
      Reap();
      const std::set<int>& alive = tree.Refresh();
      std::erase_if(parents, [&](const auto& entry) {
        const std::optional<ProcessStat> stat = ReadProcessStat("", entry.first);
        return !alive.contains(entry.first) || !stat || (stat->state == 'Z' && stat->threads <= 1) ||
               (!suspended.contains(entry.first) && IgnoresTermination(entry.first));
      });
      std::set<int> with_children;
      for (const auto& [pid, parent] : parents) with_children.insert(parent);
      std::erase_if(suspended, [&](pid_t pid) {
        if (!parents.contains(pid)) return true;
        if (with_children.contains(pid) && FromSeconds(waiting.Seconds()) < timeout) return false;
        kill(pid, SIGTERM);
        kill(pid, SIGCONT);
        return true;
      });
    }
  }

  void SignalAll(int signal) const {
    // Until the command is reaped, its pid cannot be reused for another process group.
    const bool group_is_ours = !status_;
    if (group_is_ours) kill(-command_, signal);
    ProcessTree tree(getpid());
    for (const pid_t pid : tree.Refresh()) {
      if (pid != getpid() && (!group_is_ours || getpgid(pid) != command_)) kill(pid, signal);
    }
  }

  const pid_t command_;
  const int status_pipe_;
  std::optional<int> status_;
  bool reported_ = false;
};

}  // namespace

Child::Pipe::Pipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw EnvironmentError(fmt::format("cannot make a pipe: {}.", strerror(errno)));
  read = ends[0];
  write = ends[1];
}

Child::Pipe::~Pipe() {
  close(read);
  CloseWriteEnd();
}

void Child::Pipe::CloseWriteEnd() {
  if (write >= 0) close(std::exchange(write, -1));
}

Child::Child(const Command& command, std::chrono::milliseconds grace, StopOrder order)
    : keeper_("server-keeper", {output_.write, exec_error_.write, status_.write}, [&](int lifeline) {
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        std::signal(SIGCHLD, SIG_DFL);
        const pid_t pid = fork();
        if (pid == 0) ExecuteInChild(command, output_.write, exec_error_.write);
        if (pid < 0) {
          SendNumber(exec_error_.write, errno);
          return 0;
        }
        setpgid(pid, pid);
        output_.CloseWriteEnd();
        exec_error_.CloseWriteEnd();
        return Keeper(pid, status_.write).Run(lifeline, grace, order);
      }) {
  for (Pipe* pipe : {&output_, &exec_error_, &status_}) pipe->CloseWriteEnd();
  if (int cause = 0; read(exec_error_.read, &cause, sizeof cause) == sizeof cause) {
    throw InputError(
        fmt::format("cannot run {}: {}. Check the command after \"--\", and that its environment is active.",
                    command.words[0], strerror(cause)));
  }
}

std::set<int> Child::Processes() const {
  std::set<int> processes = ProcessTree(keeper_.pid()).Refresh();
  processes.erase(keeper_.pid());
  return processes;
}

const std::optional<std::string>& Child::ExitDescription() {
  pollfd readable{.fd = status_.read, .events = POLLIN};
  if (ending_ || poll(&readable, 1, 0) <= 0) return ending_;
  int status = 0;
  const bool has_status = read(status_.read, &status, sizeof status) == sizeof status;
  ending_ = has_status ? DescribeExit(status) : "lost the process that watched it";
  return ending_;
}

}  // namespace stepscope::os
