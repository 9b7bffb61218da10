// Reads what each of an engine's processes is doing at this moment. Nothing here pauses or signals a process.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/core/units.h"

namespace stepscope::inspect {

struct Stack {
  std::string thread;
  std::vector<std::string> frames;  // Each is "function (file:line)", and the innermost comes first.
};

struct Process {
  int pid = 0;
  std::string title;  // The first word of its command line.
  char state = 0;     // The letter that ps shows.
  std::string kernel_wait;
  double cpu_share = 0;  // A share of one core.
  bool is_python = false;
  std::vector<Stack> stacks;  // The main thread comes first.
  std::string no_stacks;      // The reason why a Python process has no stacks.

  // These come from the injected library, if it is loaded.
  int gpu_rank = -1;
  std::optional<std::int64_t> gpu_launches;
  Nanos last_gpu_work_ns = 0;
  std::vector<std::string> last_gpu_work;

  bool is_stopped() const { return state == 'T' || state == 't'; }
};

// Reads /proc. It takes a quarter of a second, to measure CPU use.
std::vector<Process> ReadProcesses(const std::set<int>& pids);
// Adds Python stacks from py-spy. No variable's value is read.
void AddStacks(std::vector<Process>& processes);
// Parses the output of `py-spy dump --json`.
std::vector<Stack> ParseStacks(std::string_view output, int pid);

std::string DescribeState(char state);

// Returns sentences that name the process or rank which differs from the others in a hang. It first looks for a stopped
// or dead process, then for a minority of ranks whose stacks differ, and then for a minority whose state or CPU use
// differs. If none differs, it says so, or returns "" if there are fewer than two ranks.
std::string NameOddRank(const std::vector<Process>& processes);

}  // namespace stepscope::inspect
