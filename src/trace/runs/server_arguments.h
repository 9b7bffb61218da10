#pragma once

#include "trace/runs/run.h"

namespace stepscope::runs {

using ServerArguments = deployment::ServerSettings;

}  // namespace stepscope::runs
