#pragma once

#include <string>
#include <string_view>

namespace stepscope::engines {

// The keys of resources/profilers.toml. Each says in whole sentences how to make a profiler record what a trace lacks.
struct ProfilerAdvice {
  std::string gpu, launches, markers, ranges;
  std::string lost_kernels, graph_nodes;
  std::string stacks, shapes;  // These are empty if each engine has its own option for them.
};

// Returns the torch profiler's advice if the name is empty or unknown.
const ProfilerAdvice& FindProfilerAdvice(std::string_view name);

}  // namespace stepscope::engines
