#include "tests/standin/engine_process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <stdexcept>

namespace stepscope::standin {

std::string BuiltFile(const std::string& relative) {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() / relative;
}

bool HasCuda(int major) {
  const std::string number = std::to_string(major);
  return std::filesystem::exists(BuiltFile("lib/standin/cuda" + number + "/libcupti.so." + number));
}

EngineProcess::EngineProcess(snapshot::Folder& folder, snapshot::Options options, std::vector<std::string> variables)
    : folder_(folder) {
  options.folder = folder.path();
  if (options.interval.count() == 0) options.interval = std::chrono::milliseconds(10);
  const snapshot::Injection plan =
      snapshot::PlanInjection(snapshot::FindLibrary(), options, [](const char*) { return nullptr; });
  if (!plan.notes.empty()) throw std::runtime_error(plan.notes.front());
  for (const auto& [name, value] : plan.variables) variables.push_back(name + "=" + value);
  // The library's threads outlive main by design; TSan would wait a second for them.
  variables.emplace_back("TSAN_OPTIONS=halt_on_error=1:atexit_sleep_ms=0");

  // Of the caller's environment nothing is passed on, since RANK or CUDA_HOME would change the results.
  std::vector<char*> environment;
  environment.reserve(variables.size() + 1);
  for (std::string& variable : variables) environment.push_back(variable.data());
  environment.push_back(nullptr);
  std::string program = BuiltFile("bin/standin_engine");
  std::array<char*, 2> arguments = {program.data(), nullptr};

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw std::runtime_error("no socket pair");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  const int error = posix_spawn(&pid_, program.c_str(), &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) throw std::runtime_error("cannot start " + program);
  channel_ = fdopen(ends[0], "r");
}

EngineProcess::~EngineProcess() {
  if (!ended_) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  std::fclose(channel_);
}

void EngineProcess::Send(std::string_view text) const {
  for (ssize_t sent = 0; !text.empty(); text.remove_prefix(sent)) {
    sent = send(fileno(channel_), text.data(), text.size(), MSG_NOSIGNAL);
    if (sent < 0) return;
  }
}

std::string EngineProcess::Run(const std::string& script) {
  Send(script + "\nsay done\n");
  std::string output;
  for (std::array<char, 4096> line{}; std::fgets(line.data(), line.size(), channel_) != nullptr;
       output += line.data()) {
    if (std::string_view(line.data()) == "done\n") return output.substr(0, output.size() - 1);
  }
  throw std::runtime_error("the engine ended with status " + std::to_string(Finish()) +
                           " during: " + script.substr(0, 200));
}

int EngineProcess::Finish(const std::string& script) {
  Send(script + "\n");
  shutdown(fileno(channel_), SHUT_WR);
  int status = 0;
  waitpid(pid_, &status, 0);
  ended_ = true;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

snapshot::Reading EngineProcess::Read() {
  for (const snapshot::Reading& reading : folder_.Read()) {
    if (reading.snapshot->process.pid == pid_) return reading;
  }
  return {};
}

snapshot::Snapshot EngineProcess::Await(const std::function<bool(const snapshot::Snapshot&)>& ready) {
  for (int attempt = 0; attempt < 12'000; ++attempt) {
    const snapshot::Reading reading = Read();
    if (reading.snapshot && ready(*reading.snapshot)) return *reading.snapshot;
    if (ended_ || (reading.snapshot && !reading.alive)) break;
    usleep(5000);
  }
  const snapshot::Reading last = Read();
  throw std::runtime_error(
      "the awaited snapshot never came; the last was " +
      (last.snapshot ? std::string(Name(last.snapshot->state)) + " " + last.snapshot->reason : "none"));
}

}  // namespace stepscope::standin
