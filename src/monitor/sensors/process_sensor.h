#pragma once

#include <array>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/os/process.h"
#include "base/os/process_tree.h"
#include "monitor/sensors/report.h"

namespace stepscope::sensors {

// Reads the CPU usage, memory and threads of each of the engine's processes.
class ProcessSensor {
 public:
  // Turns a command line into the text that may be shown.
  using DescribeCommand = std::function<std::string(const std::vector<std::string>&)>;

  ProcessSensor(int engine, DescribeCommand describe, std::string root = {});

  Report Read(Nanos now);
  // Covers the processes that Read() last reported. It is more expensive, since an engine can have thousands of
  // threads.
  Report ReadThreads();
  const std::set<int>& pids() const { return pids_; }

 private:
  // These are totals of nanoseconds on a CPU, nanoseconds waiting for one, time slices, and voluntary and involuntary
  // context switches.
  using ThreadFigures = std::array<double, 5>;
  struct Process {
    os::ProcessStat stat;
    Nanos first_ns = 0;
    Nanos read_ns = 0;
    bool reported = false;
    std::vector<std::string> words;
    std::string command;
    std::map<int, ThreadFigures> threads;  // The last figures of each live thread.
    // These have one entry for each thread name, which remains after its threads exit.
    std::vector<metrics::FramePointer> frames;
    std::vector<ThreadFigures> totals;
  };

  void ReportProcess(int pid, Process& process, const os::ProcessStat& stat, Nanos now, Report& report);
  // Adds what the thread has used since `last` to the totals of its name, and updates `last`.
  void AddThread(int pid, int tid, const std::string& process_name, Process& process, ThreadFigures& last) const;

  int engine_;
  DescribeCommand describe_;
  std::string root_;
  os::ProcessTree tree_;
  std::set<int> pids_;
  std::map<int, Process> processes_;
};

}  // namespace stepscope::sensors
