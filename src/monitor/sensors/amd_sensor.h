#pragma once

#include <string>

#include "monitor/sensors/report.h"

namespace stepscope::sensors {

// AMD GPUs, from the amdgpu driver's files in sysfs, under the names that NVML's figures have.
Report ReadAmdGpus(const std::string& root = {});

}  // namespace stepscope::sensors
