#pragma once

#include <string>

namespace stepscope::engines {

// The [advice] table of engine.toml. Reports insert these texts, and each is empty if the engine has no such option.
struct Advice {
  std::string metrics;  // A whole sentence that says how to turn on metrics.
  // Whole sentences that say how to get the engine's own timing of each request into its replies. It is also empty if
  // the engine always gives that.
  std::string request_timing;
  std::string note;  // This is shown with every table of the engine's named ranges.
  // These are imperative clauses: how to record Python stacks, operator shapes, and the capture of graphs.
  std::string stacks, shapes, capture;
  // These are the launch options that turn off CUDA graphs and the prefix cache.
  std::string graphs_off, prefix_cache_off;
};

}  // namespace stepscope::engines
