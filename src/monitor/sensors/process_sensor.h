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

// CPU, memory and threads of each process of the engine.
class ProcessSensor {
 public:
  // Turns a command line into the text that may be shown.
  using DescribeCommand = std::function<std::string(const std::vector<std::string>&)>;

  ProcessSensor(int engine, DescribeCommand describe, std::string root = {});

  Report Read(Nanos now);
  // Of the processes that Read() last reported. Dearer: an engine can have thousands of threads.
  Report ReadThreads();
  const std::set<int>& pids() const { return pids_; }

 private:
  // Cumulative: nanoseconds on a CPU and waiting for one, times scheduled, voluntary and involuntary switches.
  using ThreadFigures = std::array<double, 5>;
  struct Thread {
    ThreadFigures last{};
    bool present = false;
  };
  struct Process {
    os::ProcessStat stat;
    Nanos first_ns = 0;
    Nanos read_ns = 0;
    bool reported = false;
    std::vector<std::string> words;
    std::string command;
    std::map<int, Thread> threads;
    // By thread name, and lasting beyond the threads.
    std::vector<metrics::FramePointer> frames;
    std::vector<ThreadFigures> totals;
  };

  void Describe(int pid, Process& process, const os::ProcessStat& stat, Nanos now, Report& report);
  void AddThread(int pid, int tid, const std::string& process_name, Process& process) const;

  int engine_;
  DescribeCommand describe_;
  std::string root_;
  os::ProcessTree tree_;
  std::set<int> pids_;
  std::map<int, Process> processes_;
};

}  // namespace stepscope::sensors
