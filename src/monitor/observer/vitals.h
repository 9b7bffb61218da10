#pragma once

#include <optional>

#include "knowledge/engines/engine.h"
#include "monitor/metrics/store.h"

namespace stepscope::observer {

// The engine's main figures, in our words whichever engine it is, over all its ranks. Empty is "not known".
struct Vitals {
  const engines::Engine* description = nullptr;
  std::optional<double> running, waiting, paused;
  std::optional<double> kv_cache_usage;  // 0 to 1, of the fullest rank.
  std::optional<double> input_tokens_per_second, output_tokens_per_second, requests_per_second;
  std::optional<double> preemptions;                      // In the window.
  std::optional<double> first_token_s, between_tokens_s;  // Means in the window.
};

// The names on the page tell the engine, so it works for one behind a script too.
Vitals MeasureVitals(const metrics::Store& store, const metrics::Window& window, bool with_stale = false);

}  // namespace stepscope::observer
