#include "monitor/inspect/processes.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <thread>

#include "base/core/json.h"
#include "base/core/text.h"
#include "base/os/clock.h"
#include "base/os/kernel_files.h"
#include "base/os/tool.h"

namespace stepscope::inspect {
namespace {

constexpr std::size_t kMaxProcesses = 64, kMaxThreads = 16, kMaxFrames = 64, kDumpsAtOnce = 8;
constexpr std::chrono::milliseconds kCpuSample(250), kMaxDump(10'000);
// py-spy fails if a stack changes while it is being read.
constexpr int kDumpAttempts = 3;

void Dump(const std::filesystem::path& py_spy, Process& process) {
  for (int attempt = 0; attempt < kDumpAttempts && process.stacks.empty(); ++attempt) {
    const os::ToolOutcome outcome =
        os::RunTool({{py_spy, "dump", "--nonblocking", "--json", "--pid", std::to_string(process.pid)}}, kMaxDump);
    process.stacks = ParseStacks(outcome.output, process.pid);
    const std::string lower = Lower(outcome.output);
    if (!process.stacks.empty()) {
      process.no_stacks.clear();
    } else if (Contains(lower, "permission denied") || Contains(lower, "not permitted")) {
      process.no_stacks =
          "py-spy may not read it. Run with CAP_SYS_PTRACE (docker run --cap-add SYS_PTRACE), or set "
          "kernel.yama.ptrace_scope to 0.";
      return;
    } else {
      process.no_stacks = fmt::format("py-spy {}: {}", outcome.failure.empty() ? "gave no stack" : outcome.failure,
                                      Shorten(Printable(Trim(outcome.output)), 200));
      if (outcome.output.empty()) return;
    }
  }
}

}  // namespace

std::vector<Process> ReadProcesses(const std::set<int>& pids) {
  std::vector<std::pair<int, double>> before;
  for (const int pid : pids) {
    if (const auto stat = os::ReadProcessStat("", pid); stat && before.size() < kMaxProcesses)
      before.emplace_back(pid, stat->cpu_seconds());
  }
  if (before.empty()) return {};
  const os::Stopwatch sampling;
  std::this_thread::sleep_for(kCpuSample);
  const double elapsed_s = sampling.Seconds();
  std::vector<Process> processes;
  for (const auto& [pid, earlier_s] : before) {
    if (const auto stat = os::ReadProcessStat("", pid))
      processes.push_back(
          {.pid = pid, .state = stat->state, .cpu_share = (stat->cpu_seconds() - earlier_s) / elapsed_s});
  }
  for (Process& process : processes) {
    const std::string folder = fmt::format("/proc/{}/", process.pid);
    const std::vector<std::string> words = os::ReadCommandLine("", process.pid);
    const std::string_view first = words.empty() ? "" : std::string_view(words[0]).substr(0, words[0].find(' '));
    process.title = first.empty() ? os::ReadLine(folder + "comm") : ValidUtf8(first.substr(first.rfind('/') + 1));
    process.kernel_wait = os::ReadLine(folder + "wchan");
    if (process.kernel_wait == "0") process.kernel_wait.clear();
    std::error_code ignored;
    process.is_python =
        std::filesystem::read_symlink(folder + "exe", ignored).filename().string().starts_with("python");
  }
  return processes;
}

std::vector<Stack> ParseStacks(std::string_view output, int pid) {
  std::vector<Stack> stacks;
  const Json threads = ParseJson(output);
  for (const Json& thread : threads.is_array() ? threads : Json()) {
    Stack stack{TextAt(thread, "thread_name")};
    for (const Json& frame : Member(thread, "frames")) {
      const std::string file = TextAt(frame, "short_filename");
      if (stack.frames.size() < kMaxFrames)
        stack.frames.push_back(fmt::format("{} ({}:{})", TextAt(frame, "name"),
                                           file.empty() ? TextAt(frame, "filename") : file,
                                           NumberAt(frame, "line").value_or(0)));
    }
    const bool is_main = stack.thread == "MainThread" || NumberAt(thread, "os_thread_id") == pid;
    if (!stack.frames.empty()) stacks.insert(is_main ? stacks.begin() : stacks.end(), std::move(stack));
  }
  stacks.resize(std::min(stacks.size(), kMaxThreads));
  return stacks;
}

void AddStacks(std::vector<Process>& processes) {
  const std::optional<std::filesystem::path> py_spy = os::FindTool("py-spy");
  std::vector<std::future<void>> dumps;
  for (Process& process : processes) {
    if (!process.is_python) continue;
    if (!py_spy) process.no_stacks = "py-spy is not installed: pip install 'stepscope[stacks]', or put it on the PATH.";
    if (dumps.size() == kDumpsAtOnce) dumps.erase(dumps.begin());
    if (py_spy) dumps.push_back(std::async(std::launch::async, [&] { Dump(*py_spy, process); }));
  }
  for (const std::future<void>& dump : dumps) dump.wait();
}

std::string DescribeState(char state) {
  constexpr std::pair<std::string_view, const char*> kStates[] = {
      {"R", "running"}, {"SI", "sleeping"}, {"D", "blocked in the kernel"}, {"Tt", "stopped"}, {"Z", "dead"}};
  for (const auto& [letters, description] : kStates) {
    if (letters.find(state) != letters.npos) return description;
  }
  return "not known";
}

}  // namespace stepscope::inspect
