#pragma once

#include <vector>

#include "trace/timeline/host_steps.h"

namespace stepscope::timeline {

// When the host asked for each of trace.gpu; where the launch is not in the file, when it asked for the event before
// it on the stream. kBeforeRecording for those queued earlier than any recorded launch.
inline constexpr Nanos kBeforeRecording = INT64_MIN;
std::vector<Nanos> LaunchTimes(const model::Trace& trace);

// For a trace whose host shows no steps: each replay of a graph that holds a whole model, else each period of the
// kernel sequence. Sets `step_source` if it finds any.
std::vector<HostStep> FindDeviceSteps(Timeline& timeline, const std::vector<Nanos>& launch_times);

// Whether each of trace.calls replays a graph that holds a whole model.
std::vector<bool> WholeModelReplays(const Timeline& timeline);

}  // namespace stepscope::timeline
