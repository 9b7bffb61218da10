#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "knowledge/engines/engine.h"
#include "knowledge/engines/stage.h"

namespace stepscope::engines {

// Sums over a step's requests of the query length q, the KV length k, and their products. Only detailed markers have
// them.
struct LengthSums {
  std::int64_t q = 0, k = 0, qq = 0, qk = 0;
};

// The work in one step, as far as its marker shows it.
struct Load {
  Stage stage = Stage::kOther;
  bool speculative = false;
  std::optional<std::int64_t> batch;  // The number of requests.
  std::optional<std::int64_t> tokens;
  std::optional<LengthSums> prefill_lengths, decode_lengths;
};

struct MarkerRule;

struct Marker {
  const Engine* engine = nullptr;
  const MarkerRule* rule = nullptr;
  Load load;
};

// Returns nothing unless the annotation's name is a step marker of some engine.
std::optional<Marker> ReadMarker(std::string_view name);

}  // namespace stepscope::engines
