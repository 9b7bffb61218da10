#pragma once

#include <optional>
#include <string>

#include "app/cli/serving_flags.h"
#include "serving/bench/options.h"

// The flags that describe a benchmark's load, under the names of SGLang's and vLLM's clients.
namespace stepscope::cli {

inline constexpr const char* kPaceGroup = "Benchmark arrivals";

struct LoadFlags {
  bench::BenchOptions options;
  // What counts only together with other flags.
  bool as_vllm = false;
  std::optional<int> input_len, output_len;
  int custom_output_len = 0;
  std::string group_distribution, ramp_shape;
  load::Ramp ramp;
  std::vector<std::string> metadata;
};

void AddLoadFlags(CLI::App& app, LoadFlags& flags);

// Once the command line is parsed. It may set the server's back end. Throws InputError.
bench::BenchOptions ResolveLoad(const CLI::App& app, const LoadFlags& flags, ServerFlags& server);

}  // namespace stepscope::cli
