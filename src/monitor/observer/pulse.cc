#include "monitor/observer/pulse.h"

#include <algorithm>

namespace stepscope::observer {
namespace {

using engines::Vital;
using SeriesList = std::vector<const metrics::Series*>;

// Its gauges lag by a few steps, in which the last requests end.
constexpr std::size_t kReadingsOfEnds = 3;

}  // namespace

void Pulse::Read(const metrics::Store& store, const Vitals& vitals, Nanos now) {
  const engines::MetricsTraits& traits =
      (vitals.description == nullptr ? engines::UnknownEngine() : *vitals.description).metrics;
  const auto all_of = [&](const std::vector<std::string>& names) {
    SeriesList all;
    for (const std::string& name : names) std::ranges::copy(Select(store, traits, name), std::back_inserter(all));
    return all;
  };
  const auto engine_of = [&](const metrics::Series* series) {
    return std::string(metrics::TagValue(series->latest.tags, traits.engine_label));
  };
  const auto total = [&](const SeriesList& list, const std::string& engine = "") {
    double sum = 0;
    for (const metrics::Series* series : list)
      sum += engine.empty() || engine_of(series) == engine ? series->latest.values[0] : 0;
    return sum;
  };
  std::map<std::string, std::vector<double>> progress;
  for (const metrics::Series* series : all_of(traits.progress)) {
    progress[""].push_back(series->latest.values[0]);
    if (const std::string engine = engine_of(series); !engine.empty())
      progress[engine].push_back(series->latest.values[0]);
  }
  std::erase_if(engines_, [&](const auto& entry) { return !progress.contains(entry.first); });

  const SeriesList beats = Select(store, traits, traits.heartbeat), running = Select(store, traits, Vital::kRunning),
                   waiting = Select(store, traits, Vital::kWaiting);
  const std::optional<double> heartbeat = beats.empty() ? std::nullopt : std::optional(total(beats));
  const double arrivals = total(all_of(traits.arrivals));
  const bool scheduler_turns = std::exchange(heartbeat_, heartbeat) != heartbeat || !heartbeat;
  const double ended = total(Select(store, traits, Vital::kRequests)),
               held = vitals.running.value_or(0) + vitals.waiting.value_or(0);
  // The scheduler may have stopped since the last reading, before the latest requests came.
  const double taken_up =
      std::max(0.0, ended_.empty() ? 0 : ended - ended_.back()) + std::max(0.0, held - std::exchange(held_, held));
  const double surely_seen = std::min(arrivals, std::exchange(arrivals_, arrivals) + taken_up);
  ended_.push_back(ended);
  if (ended_.size() > kReadingsOfEnds) ended_.pop_front();

  for (auto& [name, values] : progress) {
    Engine& engine = engines_[name];
    const bool moved = values != engine.progress;
    // Before its first token it may be compiling.
    const bool takes_requests = moved || scheduler_turns || std::ranges::max(values) == 0;
    if (name.empty() && takes_requests) arrivals_seen_ = surely_seen;
    Wait& wait = engine.wait;
    wait = {.engine = name,
            .since_ns = wait.since_ns,
            .running = name.empty() ? vitals.running.value_or(0) : total(running, name),
            .waiting = name.empty() ? vitals.waiting.value_or(0) : total(waiting, name),
            .unseen = name.empty() && !takes_requests ? arrivals - arrivals_seen_ : 0};
    const double requests = wait.running + wait.waiting + wait.unseen;
    if (moved || wait.since_ns == 0 || requests <= 0) wait.since_ns = requests > 0 ? now : 0;
    wait.length = wait.since_ns == 0 ? 0 : now - wait.since_ns;
    if (moved || requests <= 0) engine.patience = 0;
    if (!heartbeat && requests > 0 && wait.length < 2 * kSecond && ended_.back() - ended_.front() >= requests)
      engine.patience = Scaled(kSecond, traits.idle_lag_s);
    engine.progress = std::move(values);
  }
}

void Pulse::ReadingTimedOut(Nanos now) {
  for (auto& [name, engine] : engines_) {
    engine.wait.page_hangs = true;
    if (engine.wait.since_ns != 0) engine.wait.length = now - engine.wait.since_ns;
  }
}

void Pulse::Excuse(Nanos now) {
  for (auto& [name, engine] : engines_) {
    if (engine.wait.since_ns != 0) engine.wait.since_ns = now;
    engine.wait.length = 0;
  }
}

std::vector<Pulse::Wait> Pulse::Waits(Nanos least) const {
  std::vector<Wait> waits;
  for (const auto& [name, engine] : engines_) {
    if (engine.wait.length < least + engine.patience) continue;
    waits.push_back(engine.wait);
    if (name.empty()) break;
  }
  return waits;
}

}  // namespace stepscope::observer
