#pragma once

#include <string>

namespace stepscope::engines {

// The [advice] table of engine.toml. Reports insert these texts, and each is empty if the engine has no such option.
struct Advice {
  // These are whole sentences: how to turn on metrics, and how to get a larger KV cache.
  std::string metrics;
  std::string more_kv_cache = "Give the KV cache more memory, or admit fewer requests at once.";
  std::string note;  // This is shown with every table of the engine's named ranges.
  // These are imperative clauses: how to record Python stacks, operator shapes, and the capture of graphs.
  std::string stacks, shapes, capture;
  // These are the launch options that turn off CUDA graphs and the prefix cache.
  std::string graphs_off, prefix_cache_off;
};

}  // namespace stepscope::engines
