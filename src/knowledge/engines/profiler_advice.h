#pragma once

#include <string>
#include <string_view>

namespace stepscope::engines {

// How each profiler is told to record what a trace lacks, in sentences. Members bear the keys of
// resources/profilers.toml.
struct ProfilerAdvice {
  std::string gpu, launches, markers, ranges;
  std::string lost_kernels, graph_nodes;
  std::string stacks, shapes;  // Empty where each engine has its own switch.
};

// The torch profiler's for a name that is empty or not known.
const ProfilerAdvice& AdviceOfProfiler(std::string_view name);

}  // namespace stepscope::engines
