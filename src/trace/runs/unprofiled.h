#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/core/units.h"

namespace stepscope::runs {

// `profile` writes this file beside its traces.
inline constexpr const char* kUnprofiledFile = "unprofiled.json";

// The lengths and times of one load that ran without a profiler.
struct Unprofiled {
  double input_tokens = 0, output_tokens = 0;  // Per request.
  std::optional<double> batch;                 // The number of requests that are decoded together.
  double tokens_per_step = 1;                  // Per request. It is above 1 with speculative decoding.
  std::optional<Nanos> decode_step;
  std::optional<Nanos> prefill;  // The time to prefill `prefill_tokens`, with no other work.
  double prefill_tokens = 0;
  std::optional<double> prefill_share;  // Prefill's share of the whole time, if the result gives it.
  std::optional<double> min_context;    // The shortest context of a request that is being decoded.
};

// Returns the completed loads in kUnprofiledFile, or in a file or folder of benchmark results. Throws InputError if
// there is none.
std::vector<Unprofiled> ReadUnprofiled(const std::filesystem::path& path);

}  // namespace stepscope::runs
