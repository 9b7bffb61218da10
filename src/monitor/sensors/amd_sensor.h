#pragma once

#include <string>

#include "monitor/sensors/report.h"

namespace stepscope::sensors {

// Reads AMD GPUs from the amdgpu driver's files in sysfs. The series have the same names as those from NVML.
Report ReadAmdGpus(const std::string& root = {});

}  // namespace stepscope::sensors
