#pragma once

#include "diagnosis/requests/summary.h"

namespace stepscope::bench {

using requests::Latency, requests::Seconds;
using Measures = requests::SummaryOptions;

}  // namespace stepscope::bench
