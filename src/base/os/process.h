// Starts a process, reads its state from /proc, and describes how it ended.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace stepscope::os {

struct Command {
  std::vector<std::string> words;
  // Changes to our own environment. An empty optional unsets the variable.
  std::map<std::string, std::optional<std::string>> environment;
};

// Returns the null-terminated array that exec takes. Its pointers point into `texts`.
std::vector<char*> Pointers(const std::vector<std::string>& texts);

// Replaces this process, as after a fork. Returns only on failure, with the errno.
int Execute(const Command& command);

// Describes a status from waitpid, such as "exited with status 3" or "was killed by signal 9 (SIGKILL)".
std::string DescribeExit(int wait_status);

// From /proc/PID/stat. Times are in clock ticks.
struct ProcessStat {
  int parent = 0;
  char state = 0;  // Such as R, S, D, T or Z.
  double minor_faults = 0, major_faults = 0;
  double user_ticks = 0, system_ticks = 0;
  double threads = 0;
  double virtual_bytes = 0, resident_pages = 0;
  double start_ticks = 0;  // Since the machine booted.

  double cpu_seconds() const;
  double start_seconds() const;
};

// Here and elsewhere, `root` is a prefix for "/proc" and "/sys". It is empty except in tests.
std::optional<ProcessStat> ReadProcessStat(const std::string& root, int pid);
// Returns no words if the process is gone.
std::vector<std::string> ReadCommandLine(const std::string& root, int pid);

}  // namespace stepscope::os
