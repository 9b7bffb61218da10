#pragma once

#include <string>

#include "monitor/sensors/report.h"

namespace stepscope::sensors {

// The host's CPU and memory.
class HostSensor {
 public:
  explicit HostSensor(std::string root = {}) : root_(std::move(root)) {}
  Report Read();

 private:
  std::string root_;
  double busy_ticks_ = 0;
  double all_ticks_ = 0;
};

// The limits and throttling of the engine's cgroup, version 1 or 2.
class CgroupSensor {
 public:
  explicit CgroupSensor(int engine, const std::string& root = {});
  Report Read() const;

 private:
  int engine_;
  std::vector<std::string> cpu_folders_;  // The engine's own, then those above it: each can set a limit.
  std::vector<std::string> memory_folders_;
};

// host.name, and container.id and pod.uid where they can be told.
metrics::Tags WhereWeRun(const std::string& root = {});

}  // namespace stepscope::sensors
