#pragma once

#include <string>

#include "monitor/sensors/report.h"

namespace stepscope::sensors {

// Reads the host's CPU and memory usage.
class HostSensor {
 public:
  explicit HostSensor(std::string root = {}) : root_(std::move(root)) {}
  Report Read();

 private:
  std::string root_;
  double busy_ticks_ = 0;
  double all_ticks_ = 0;
};

// Reads the limits and the throttling of the engine's cgroup, in version 1 or 2.
class CgroupSensor {
 public:
  explicit CgroupSensor(int engine, const std::string& root = {});
  Report Read() const;

 private:
  int engine_;
  std::vector<std::string> cpu_folders_;  // The engine's cgroup and then its ancestors, each of which can set a limit.
  std::vector<std::string> memory_folders_;
};

// Returns the tag host.name, and also container.id and pod.uid if they can be found.
metrics::Tags ReadHostTags(const std::string& root = {});

}  // namespace stepscope::sensors
