#pragma once

#include "monitor/observer/findings.h"
#include "monitor/observer/gpu_import.h"
#include "monitor/observer/observer.h"
#include "monitor/sensors/host_sensor.h"
#include "monitor/sensors/process_sensor.h"

namespace stepscope::observer {

// Takes the regular samples of the host, the processes and the GPUs. Its two methods may run on different threads.
class Sampler {
 public:
  explicit Sampler(Setup& setup);

  // Reads the processes, their threads and the host. /proc can block on a process that is stuck in a driver.
  void ReadSystem(Nanos now);
  // Reads the GPU snapshots and the cgroup. It then updates the findings and incidents, adds a row to the history, and
  // takes the store's checkpoint.
  void Tick(Nanos now);

 private:
  void ReadSnapshots(Nanos now);

  State& state_;
  snapshot::Folder* folder_;  // This is null if the library is not injected.
  sensors::ProcessSensor processes_;
  sensors::HostSensor host_;
  sensors::CgroupSensor cgroup_;
  GpuImporter gpu_;
  RuleRunner rules_;
  IncidentLog incidents_;
  Nanos last_row_ns_ = 0, next_threads_ns_ = 0;
};

}  // namespace stepscope::observer
