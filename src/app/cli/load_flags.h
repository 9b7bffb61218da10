#pragma once

#include <optional>
#include <string>

#include "app/cli/serving_flags.h"
#include "serving/bench/options.h"

// The flags that describe a benchmark's workload and load. They have the names that SGLang's and vLLM's clients use.
namespace stepscope::cli {

inline constexpr const char* kArrivalsGroup = "Benchmark arrivals";

struct LoadFlags {
  bench::BenchOptions options;
  // The meaning of these depends on other flags, so ResolveLoad applies them.
  bool as_vllm = false;
  std::optional<int> input_len, output_len;
  std::string mix;
  int custom_output_len = 0;
  std::string group_distribution, ramp_shape;
  load::Ramp ramp;
  std::vector<std::string> metadata;
};

void AddLoadFlags(CLI::App& app, LoadFlags& flags);

// Combines the parsed flags into options. --as-vllm may also set the server's back end and port. Throws InputError.
bench::BenchOptions ResolveLoad(const CLI::App& app, const LoadFlags& flags, ServerFlags& server);

}  // namespace stepscope::cli
