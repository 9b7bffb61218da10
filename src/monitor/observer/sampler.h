#pragma once

#include <filesystem>
#include <vector>

#include "monitor/observer/findings.h"
#include "monitor/observer/gpu_import.h"
#include "monitor/observer/incidents.h"
#include "monitor/observer/state.h"
#include "monitor/sensors/host_sensor.h"
#include "monitor/sensors/process_sensor.h"
#include "monitor/snapshot/folder.h"

namespace stepscope::observer {

// The regular readings. The two methods may run on different threads.
class Sampler {
 public:
  // `folder` is null without injection.
  Sampler(State& state, sensors::ProcessSensor::DescribeCommand describe, snapshot::Folder* folder,
          std::vector<std::filesystem::path> catalogs);

  // Processes, threads and the host. /proc can block on a process that is stuck in a driver.
  void ReadSystem(Nanos now);
  // GPU snapshots, the cgroup and the console; then findings, incidents, a row of history, and a checkpoint for
  // windows.
  void Tick(Nanos now);

 private:
  void ReadSnapshots(Nanos now);

  State& state_;
  snapshot::Folder* folder_;
  sensors::ProcessSensor processes_;
  sensors::HostSensor host_;
  sensors::CgroupSensor cgroup_;
  GpuImport gpu_;
  Findings findings_;
  IncidentLog incidents_;
  Nanos last_row_ns_ = 0;
  Nanos next_threads_ns_ = 0;
};

}  // namespace stepscope::observer
