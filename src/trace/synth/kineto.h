#pragma once

#include <string>

#include "trace/synth/simulate.h"

namespace stepscope::synth {

// Returns the timeline as Kineto would write it, without the events that the options leave unrecorded.
std::string KinetoJson(const Options& options, int rank, const Timeline& timeline);

}  // namespace stepscope::synth
