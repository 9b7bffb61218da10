#include "base/os/tool.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/core/text.h"
#include "base/os/clock.h"

namespace stepscope::os {
namespace {

constexpr std::size_t kMaxOutputBytes = 1 << 20;

// Starts the command in its own process group. Returns 0 or an errno.
int Spawn(const Command& command, int output, pid_t& pid) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!command.environment.contains(std::string(*entry, std::strcspn(*entry, "=")))) variables.emplace_back(*entry);
  }
  for (const auto& [name, value] : command.environment) {
    if (value) variables.push_back(name + '=' + *value);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  const int cause = posix_spawn(&pid, command.words[0].c_str(), &actions, &attributes, Pointers(command.words).data(),
                                Pointers(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return cause;
}

}  // namespace

std::filesystem::path OwnProgram() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::optional<std::filesystem::path> FindTool(const std::string& name) {
  const char* path = std::getenv("PATH");
  const std::string folders = OwnProgram().parent_path().string() + ':' + (path == nullptr ? "" : path);
  for (const std::string_view folder : Split(folders, ':')) {
    std::filesystem::path program = std::filesystem::path(folder) / name;
    if (std::error_code ignored;
        !folder.empty() && is_regular_file(program, ignored) && access(program.c_str(), X_OK) == 0)
      return program;
  }
  return std::nullopt;
}

ToolOutcome RunTool(const Command& command, std::chrono::milliseconds limit, const std::function<bool()>& cancelled) {
  int ends[2] = {-1, -1};
  pid_t pid = 0;
  const int cause = pipe2(ends, O_CLOEXEC) == 0 ? Spawn(command, ends[1], pid) : errno;
  close(ends[1]);
  ToolOutcome outcome{cause == 0 ? "" : std::string("could not be started: ") + strerror(cause)};
  const Stopwatch running;
  for (pollfd readable{ends[0], POLLIN}; outcome.failure.empty();) {
    if (FromSeconds(running.Seconds()) > limit || (cancelled && cancelled())) {
      outcome.failure = "did not end in time";
      kill(-pid, SIGKILL);
    }
    if (poll(&readable, 1, 50) <= 0) continue;
    char buffer[1 << 14];
    const ssize_t count = read(ends[0], buffer, sizeof buffer);
    if (count <= 0) break;
    outcome.output.append(buffer, count);
    if (outcome.output.size() > kMaxOutputBytes) outcome.output.erase(0, outcome.output.size() - kMaxOutputBytes);
  }
  close(ends[0]);
  int status = 0;
  while (cause == 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  if (outcome.failure.empty() && status != 0) outcome.failure = DescribeExit(status);
  return outcome;
}

}  // namespace stepscope::os
