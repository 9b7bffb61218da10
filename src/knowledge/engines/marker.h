#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "knowledge/engines/engine.h"
#include "knowledge/engines/trace_traits.h"

namespace stepscope::engines {

// Sums over a step's requests of query length (q) and KV length (k), where the engine's detailed markers give them.
struct LengthSums {
  std::int64_t q = 0, k = 0, qq = 0, qk = 0;
};

// What a step holds, as far as is known.
struct Load {
  Stage stage = Stage::kOther;
  bool speculative = false;
  std::optional<std::int64_t> batch;  // Requests.
  std::optional<std::int64_t> tokens;
  std::optional<LengthSums> prefill_lengths, decode_lengths;
};

struct Marker {
  const Engine* engine = nullptr;
  const MarkerRule* rule = nullptr;
  Load load;
};

// Reads an annotation's name as any engine's step marker.
std::optional<Marker> ReadMarker(std::string_view name);

}  // namespace stepscope::engines
