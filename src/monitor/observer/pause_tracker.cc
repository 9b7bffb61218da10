#include "monitor/observer/pause_tracker.h"

#include <algorithm>
#include <utility>

namespace stepscope::observer {

void PauseTracker::NoteCall(const engines::MetricsTraits& traits, std::string_view route) {
  for (const engines::PauseRule& rule : traits.pauses) {
    if (route.ends_with(rule.begin)) active_[rule.begin] = {rule.is_sleep};
    if (route.ends_with(rule.end)) active_.erase(rule.begin);
  }
}

void PauseTracker::NoteAnswer(bool is_paused) {
  std::erase_if(active_, [](const auto& entry) { return !entry.second.is_sleep; });
  if (is_paused) active_[""] = {};
}

void PauseTracker::ReadPage(const engines::MetricsTraits& traits, const engines::SeriesReader& page) {
  // The first readings after a pause may still count tokens from before it.
  constexpr int kReadingsToSettle = 2;
  const double tokens = page.Sum(page.Of(engines::Vital::kOutputTokens)).value_or(0);
  const bool made_tokens = tokens != std::exchange(output_tokens_, tokens);
  for (auto& [route, pause] : active_) pause.readings = std::min(pause.readings + 1, kReadingsToSettle + 1);
  if (made_tokens) std::erase_if(active_, [](const auto& entry) { return entry.second.readings > kReadingsToSettle; });

  const engines::SeriesList counters = page.BestOf(traits.route_counters);
  for (const engines::PauseRule& rule : traits.pauses) {
    double calls = 0;
    for (const metrics::Series* series : counters) {
      const std::string_view route = metrics::TagValue(series->latest.tags, traits.route_label);
      calls += (route == rule.begin ? 1 : route == rule.end ? -1 : 0) * series->latest.values[0];
    }
    // The change counts and not the total, since either route may be called twice.
    const double change = calls - std::exchange(calls_[rule.begin], calls);
    if (change != 0) NoteCall(traits, change > 0 ? rule.begin : rule.end);
  }

  by_gauges_ = engines::SeriesReader::Largest(page.Named(traits.awake)) == 0 ? Pause::kAsleep
               : page.Sum(page.AllOf(traits.paused_while)) > 0               ? Pause::kPaused
                                                                             : Pause::kNone;
}

Pause PauseTracker::state() const {
  Pause deepest = by_gauges_;
  for (const auto& [route, pause] : active_)
    deepest = std::max(deepest, pause.is_sleep ? Pause::kAsleep : Pause::kPaused);
  return deepest;
}

}  // namespace stepscope::observer
