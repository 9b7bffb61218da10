#pragma once

#include <string>

#include "trace/synth/simulate.h"

namespace stepscope::synth {

// The timeline as Kineto would write it, less what the options leave unrecorded.
std::string KinetoJson(const Options& options, int rank, const Timeline& timeline);

}  // namespace stepscope::synth
