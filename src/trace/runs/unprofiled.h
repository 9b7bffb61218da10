#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/core/units.h"

namespace stepscope::runs {

// What `profile` writes beside its traces.
inline constexpr const char* kUnprofiledFile = "unprofiled.json";

// One load, as it ran without a profiler.
struct Unprofiled {
  double input_tokens = 0, output_tokens = 0;  // Of a request.
  std::optional<double> batch;                 // Requests that are decoded together.
  double tokens_per_step = 1;                  // Of a request; more under speculation.
  std::optional<Nanos> decode_step;
  std::optional<Nanos> prefill;  // Of `prefill_tokens`, with no other work in it.
  double prefill_tokens = 0;
  std::optional<double> prefill_share;  // Of the whole time, where the result says.
  std::optional<double> least_context;  // Of a request that is being decoded.
};

// The loads that ran to their end in a file or a folder of benchmark results, or in kUnprofiledFile. There is at least
// one. Throws InputError.
std::vector<Unprofiled> ReadUnprofiled(const std::filesystem::path& path);

}  // namespace stepscope::runs
