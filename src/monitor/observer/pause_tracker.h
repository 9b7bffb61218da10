#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/core/units.h"
#include "knowledge/engines/series_reader.h"

namespace stepscope::observer {

enum class Pause : std::uint8_t { kNone, kPaused, kAsleep };

// Follows whether an operator has paused the engine or put it to sleep. The access log, the metrics and the engine's
// own answer each tell part of that, and any of them may be off. New tokens end a pause whose end was missed.
class PauseTracker {
 public:
  // A call that the access log shows to have succeeded.
  void NoteCall(const engines::MetricsTraits& traits, std::string_view route);
  // The answer to the engine's `pause_route`.
  void NoteAnswer(bool is_paused);
  void ReadPage(const engines::MetricsTraits& traits, const engines::SeriesReader& page);

  Pause state() const;

 private:
  struct Active {
    bool is_sleep = false;
    int readings = 0;  // Since it began.
  };

  std::map<std::string, Active> active_;  // By the route that began it.
  std::map<std::string, double> calls_;   // For each such route, its calls less those of the route that ends it.
  Pause by_gauges_ = Pause::kNone;
  double output_tokens_ = 0;
};

}  // namespace stepscope::observer
