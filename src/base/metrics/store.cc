#include "base/metrics/store.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stepscope::metrics {
namespace {

void MakeKey(const Sample& sample, std::string& key) {
  (key = sample.name) += '\0';
  for (const auto& [name, value] : sample.tags) (((key += name) += '\0') += value) += '\0';
}

double Carried(const Series& series, std::size_t index) { return series.carried.empty() ? 0 : series.carried[index]; }

bool SameShape(const Sample& a, const Sample& b) {
  return a.type == b.type && a.bounds == b.bounds && a.frames.size() <= b.frames.size();
}

// Only a counter's total or a histogram's count shows a reset. Under load, the sums and bins of one scrape can be
// inconsistent with each other.
bool WasReset(const Series& series, const Sample& sample) {
  if (sample.type != Type::kCounter && sample.type != Type::kHistogram) return false;
  return sample.values[0] + Carried(series, 0) < series.latest.values[0];
}

void Advance(Series& series, const Sample& sample, Nanos now) {
  if (WasReset(series, sample)) series.carried = series.latest.values;
  series.latest.values = sample.values;
  for (std::size_t i = 0; i < series.carried.size(); ++i) series.latest.values[i] += series.carried[i];
  if (sample.type == Type::kProfile) series.latest.frames = sample.frames;
  series.latest.min = sample.min;
  series.latest.max = sample.max;
  series.updated_ns = sample.measured_ns ? sample.measured_ns : now;
  series.stale = false;
}

// Returns how long to keep a checkpoint. Older checkpoints are kept more sparsely, so that an hour needs about 40.
Nanos Lifetime(Nanos previous, Nanos now) {
  constexpr std::pair<Nanos, Nanos> kStepsAndLifetimes[] = {{300, 3900}, {30, 330}, {5, 70}};
  for (const auto& [step, lifetime] : kStepsAndLifetimes) {
    if (previous / (step * kSecond) != now / (step * kSecond)) return lifetime * kSecond;
  }
  return 6 * kSecond;
}

}  // namespace

std::span<const double> Window::Before(const Series& series) const {
  if (!start_) return {};
  const auto place = std::ranges::lower_bound(start_->places, series.id, {}, &Checkpoint::Place::id);
  if (place == start_->places.end() || place->id != series.id) return {};
  return {start_->cells.data() + place->offset, place->size};
}

void Window::Values(const Series& series, std::vector<double>& values) const {
  values = series.latest.values;
  if (!start_ || series.latest.type == Type::kGauge) return;
  std::span<const double> before = Before(series);
  if (!before.empty()) {
    before = before.subspan(1);
  } else if (series.latest.predates_engine) {
    before = series.first;
  }
  for (std::size_t i = 0; i < before.size(); ++i) values[i] -= before[i];
}

std::vector<double> Window::Values(const Series& series) const {
  std::vector<double> values;
  Values(series, values);
  return values;
}

std::optional<double> Window::PerSecond(const Series& series, std::size_t index) const {
  if (series.stale || series.latest.type == Type::kGauge) return std::nullopt;
  const std::span<const double> before = Before(series);
  const std::span<const double> values = before.empty() ? std::span(series.first) : before.subspan(1);
  const double elapsed = static_cast<double>(series.updated_ns - series.first_ns) - (before.empty() ? 0 : before[0]);
  if (elapsed <= 0) return std::nullopt;
  return (series.latest.values[index] - (index < values.size() ? values[index] : 0)) / elapsed * kSecond;
}

void Store::Update(Origin origin, const Samples& samples, Nanos now, std::size_t layout) {
  Report& report = reports_[origin];
  if (layout != 0 && layout == report.layout && report.refused == 0 && samples.size() == report.series.size()) {
    for (std::size_t i = 0; i < samples.size(); ++i) {
      if (report.series[i]) Advance(*report.series[i], samples[i], now);
    }
    return;
  }

  for (Series* series : report.series) {
    if (series) series->stale = true;
  }
  const std::vector<Series*> before = std::exchange(report.series, std::vector<Series*>(samples.size()));
  report.layout = layout;
  report.refused = 0;
  std::vector<std::size_t> new_samples;
  std::string key;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    MakeKey(samples[i], key);
    const auto found = series_.find(key);
    if (found != series_.end() && found->second.origin != origin) continue;
    if (found == series_.end() || !SameShape(found->second.latest, samples[i])) {
      new_samples.push_back(i);
      continue;
    }
    Advance(*(report.series[i] = &found->second), samples[i], now);
  }
  report.left_stale |= std::any_of(before.begin(), before.end(), [](auto* series) { return series && series->stale; });

  for (const std::size_t i : new_samples) {
    const Sample& sample = samples[i];
    MakeKey(sample, key);
    if (!series_.contains(key)) {
      if (!MakeRoom(origin, is_preferred_ != nullptr && is_preferred_(sample), now)) {
        ++report.refused;
        continue;
      }
      engine_series_ += origin == Origin::kEngine;
    }
    const Nanos measured = sample.measured_ns ? sample.measured_ns : now;
    report.series[i] = &(series_[key] = {sample, origin, false, measured, next_id_++, measured, sample.values});
  }
}

bool Store::MakeRoom(Origin origin, bool is_preferred, Nanos now) {
  const std::size_t limit = is_preferred ? 2 * kMaxSeries : kMaxSeries;
  const bool engine = origin == Origin::kEngine;
  const auto has_room = [&] { return (engine ? engine_series_ : series_.size() - engine_series_) < limit; };
  if (has_room() || last_purge_ns_ == now) return has_room();
  last_purge_ns_ = now;
  const std::size_t gone = std::erase_if(series_, [&](const auto& entry) {
    return entry.second.stale && (entry.second.origin == Origin::kEngine) == engine;
  });
  if (engine) engine_series_ -= gone;
  return has_room();
}

bool Store::AnyWasReset(const Samples& samples) const {
  std::string key;
  return std::any_of(samples.begin(), samples.end(), [&](const Sample& sample) {
    MakeKey(sample, key);
    const auto found = series_.find(key);
    return found != series_.end() && SameShape(found->second.latest, sample) && WasReset(found->second, sample);
  });
}

void Store::NoteRestart(Origin origin) {
  for (auto& [key, series] : series_) {
    if (series.origin == origin && series.latest.type != Type::kGauge) series.carried = series.latest.values;
  }
}

void Store::DropStale(Origin origin) {
  if (!std::exchange(reports_[origin].left_stale, false)) return;
  const std::size_t gone =
      std::erase_if(series_, [&](const auto& entry) { return entry.second.stale && entry.second.origin == origin; });
  if (origin == Origin::kEngine) engine_series_ -= gone;
}

void Store::Tick(Nanos now) {
  Checkpoint checkpoint{now, now + Lifetime(checkpoints_.empty() ? 0 : checkpoints_.back().at_ns, now)};
  if (!checkpoints_.empty()) {
    checkpoint.places.reserve(checkpoints_.back().places.size());
    checkpoint.cells.reserve(checkpoints_.back().cells.size());
  }
  for (auto next = series_.begin(); next != series_.end();) {
    const auto at = next++;
    const Series& series = at->second;
    if (series.stale && now - series.updated_ns > kExpiry) {
      engine_series_ -= series.origin == Origin::kEngine;
      series_.erase(at);
      continue;
    }
    if (series.latest.type == Type::kGauge) continue;
    const std::vector<double>& values = series.latest.values;
    checkpoint.places.push_back({series.id, static_cast<std::uint32_t>(checkpoint.cells.size()),
                                 static_cast<std::uint32_t>(values.size() + 1)});
    // The time is relative to the series' start, because a double cannot hold nanoseconds since the epoch exactly.
    checkpoint.cells.push_back(static_cast<double>(series.updated_ns - series.first_ns));
    checkpoint.cells.insert(checkpoint.cells.end(), values.begin(), values.end());
  }
  checkpoint.cells.shrink_to_fit();
  std::ranges::sort(checkpoint.places, {}, &Checkpoint::Place::id);
  std::erase_if(checkpoints_, [&](const Checkpoint& old) { return old.keep_until_ns < now; });
  checkpoints_.push_back(std::move(checkpoint));
}

Window Store::Last(Nanos length, Nanos now) const {
  const auto distance = [&](const Checkpoint& checkpoint) { return std::abs(now - checkpoint.at_ns - length); };
  const auto nearest = std::ranges::min_element(checkpoints_, {}, distance);
  return nearest == checkpoints_.end() ? Window() : Window(&*nearest);
}

std::vector<const Series*> Store::Named(std::string_view name) const {
  std::vector<const Series*> named;
  for (auto at = series_.lower_bound(std::string(name)); at != series_.end() && at->second.latest.name == name; ++at) {
    named.push_back(&at->second);
  }
  return named;
}

std::size_t Store::refused(Origin origin) const {
  const auto found = reports_.find(origin);
  return found == reports_.end() ? 0 : found->second.refused;
}

}  // namespace stepscope::metrics
