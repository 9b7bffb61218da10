// What each of an engine's processes is doing at this moment. Nothing here pauses or signals one.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/core/units.h"

namespace stepscope::inspect {

struct Stack {
  std::string thread;
  std::vector<std::string> frames;  // "function (file:line)", the innermost first.
};

struct Process {
  int pid = 0;
  std::string title;  // The first word of its command line.
  char state = 0;     // As in ps.
  std::string kernel_wait;
  double cpu_share = 0;  // Of a core.
  bool is_python = false;
  std::vector<Stack> stacks;  // The main thread's first.
  std::string no_stacks;      // Why not, for a Python process.

  // From the injected library, where it is loaded.
  int gpu_rank = -1;
  std::optional<std::int64_t> gpu_launches;
  Nanos last_gpu_work_ns = 0;
  std::vector<std::string> last_gpu_work;

  bool is_stopped() const { return state == 'T' || state == 't'; }
};

// From /proc, in a quarter of a second.
std::vector<Process> ReadProcesses(const std::set<int>& pids);
// With py-spy. No variable's value is read.
void AddStacks(std::vector<Process>& processes);
// From the output of `py-spy dump --json`.
std::vector<Stack> ParseStacks(std::string_view output, int pid);

std::string DescribeState(char state);

}  // namespace stepscope::inspect
