#pragma once

#include <optional>

#include "base/metrics/store.h"
#include "knowledge/engines/engine.h"

namespace stepscope::observer {

// Of what a histogram gained in a window, in seconds.
struct Latencies {
  double count = 0;
  // A quantile is its bin's upper bound. Above the last bound it is the least that the sum allows.
  std::optional<double> mean, median, tail;
};

// The engine's main figures, in our words whichever engine it is, over all its ranks. Empty is "not known".
struct Vitals {
  const engines::Engine* description = nullptr;
  std::optional<double> running, waiting, paused;
  std::optional<double> kv_cache_usage;  // 0 to 1, of the fullest rank.
  std::optional<double> input_tokens_per_second, output_tokens_per_second, requests_per_second;
  std::optional<double> preemptions, preemptions_per_second;  // In the window.
  Latencies first_token, between_tokens;
};

// The names on the page tell the engine, so it works for one behind a script too.
Vitals MeasureVitals(const metrics::Store& store, const metrics::Window& window, bool with_stale = false);

}  // namespace stepscope::observer
