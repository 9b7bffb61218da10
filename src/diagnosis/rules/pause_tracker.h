#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "knowledge/engines/series_reader.h"

namespace stepscope::rules {

enum class Pause : std::uint8_t { kNone, kPaused, kAsleep };

// Tracks whether an operator has paused the engine or put it to sleep. The access log, the metrics and the engine's own
// answer each reveal part of that, and any of them may be turned off. New tokens end a pause whose end was missed.
class PauseTracker {
 public:
  // Records a successful call of a route.
  void AddCall(const engines::MetricsTraits& traits, std::string_view route);
  // Records the answer of the engine's `pause_route`.
  void AddAnswer(bool is_paused);
  void AddScrape(const engines::MetricsTraits& traits, const engines::SeriesReader& scrape);

  Pause state() const;

 private:
  struct Active {
    bool is_sleep = false;
    int scrapes = 0;  // The number of scrapes since the pause began.
  };

  std::map<std::string, Active> active_;  // The key is the route that began the pause.
  std::map<std::string, double> calls_;   // For each such route, its calls minus those of the route that ends it.
  Pause by_gauges_ = Pause::kNone;
  double output_tokens_ = 0;
};

}  // namespace stepscope::rules
