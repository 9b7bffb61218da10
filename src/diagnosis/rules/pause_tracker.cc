#include "diagnosis/rules/pause_tracker.h"

#include <algorithm>
#include <utility>

namespace stepscope::rules {

void PauseTracker::AddCall(const engines::MetricsTraits& traits, std::string_view route) {
  for (const engines::PauseRule& rule : traits.pauses) {
    if (route.ends_with(rule.begin)) active_[rule.begin] = {rule.is_sleep};
    if (route.ends_with(rule.end)) active_.erase(rule.begin);
  }
}

void PauseTracker::AddAnswer(bool is_paused) {
  std::erase_if(active_, [](const auto& entry) { return !entry.second.is_sleep; });
  if (is_paused) active_[""] = {};
}

void PauseTracker::AddScrape(const engines::MetricsTraits& traits, const engines::SeriesReader& scrape) {
  // The first scrapes after a pause may still count tokens from before it.
  constexpr int kGraceScrapes = 2;
  const double tokens = scrape.Sum(scrape.Of(engines::Vital::kOutputTokens)).value_or(0);
  const bool made_tokens = tokens != std::exchange(output_tokens_, tokens);
  for (auto& [route, pause] : active_) pause.scrapes = std::min(pause.scrapes + 1, kGraceScrapes + 1);
  if (made_tokens) std::erase_if(active_, [](const auto& entry) { return entry.second.scrapes > kGraceScrapes; });

  const engines::SeriesList counters = scrape.FirstFound(traits.route_counters);
  for (const engines::PauseRule& rule : traits.pauses) {
    double calls = 0;
    for (const metrics::Series* series : counters) {
      const std::string_view route = metrics::TagValue(series->latest.tags, traits.route_label);
      calls += (route == rule.begin ? 1 : route == rule.end ? -1 : 0) * series->latest.values[0];
    }
    // Only the change matters, not the total, since either route may be called twice.
    const double change = calls - std::exchange(calls_[rule.begin], calls);
    if (change != 0) AddCall(traits, change > 0 ? rule.begin : rule.end);
  }

  by_gauges_ = engines::SeriesReader::Largest(scrape.Named(traits.awake)) == 0 ? Pause::kAsleep
               : scrape.Sum(scrape.AllOf(traits.paused_while)) > 0             ? Pause::kPaused
                                                                               : Pause::kNone;
}

Pause PauseTracker::state() const {
  Pause deepest = by_gauges_;
  for (const auto& [route, pause] : active_)
    deepest = std::max(deepest, pause.is_sleep ? Pause::kAsleep : Pause::kPaused);
  return deepest;
}

}  // namespace stepscope::rules
