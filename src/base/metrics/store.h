#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/metrics/sample.h"

namespace stepscope::metrics {

// The source of a series. Each source reports all of its series at once.
enum class Origin { kEngine, kHealth, kConsole, kHost, kCgroup, kProcesses, kThreads, kAmd, kNvml, kInjected };

struct Series {
  Sample latest;  // Its cumulative values keep growing when the source resets.
  Origin origin = Origin::kEngine;
  bool stale = false;  // The origin's latest report did not include this series.
  Nanos updated_ns = 0;

  std::uint32_t id = 0;
  Nanos first_ns = 0;
  std::vector<double> first;    // The values of the first sample.
  std::vector<double> carried;  // The totals before the source's last reset, which are added to its values.
};

// The cumulative values of all series at one moment.
struct Checkpoint {
  struct Place {
    std::uint32_t id, offset, size;
  };
  Nanos at_ns = 0;
  Nanos keep_until_ns = 0;
  std::vector<Place> places;  // Sorted by the series' id.
  std::vector<double> cells;  // For each series, the time of its sample and then its values.
};

// A span of time that ends now. It is valid until the store changes.
class Window {
 public:
  Window() = default;  // The whole run.
  explicit Window(const Checkpoint* start) : start_(start) {}

  // Returns 0 for the whole run.
  Nanos start_ns() const { return start_ ? start_->at_ns : 0; }
  // Gives the increase of a cumulative series within the window, or a gauge's latest value.
  void Values(const Series& series, std::vector<double>& values) const;
  std::vector<double> Values(const Series& series) const;
  // Returns the rate of values[index], timed by the series' own samples. Returns nothing before the second sample, or
  // once the series is stale.
  std::optional<double> PerSecond(const Series& series, std::size_t index = 0) const;

 private:
  std::span<const double> Before(const Series& series) const;

  const Checkpoint* start_ = nullptr;
};

// Holds the latest sample of every series. It also keeps checkpoints of the cumulative values over the past hour, so
// that the increase within a window is the latest value minus that at a checkpoint. It is not thread-safe.
class Store {
 public:
  // The limit applies separately to the engine's series and to ours, so that neither crowds out the other.
  static constexpr std::size_t kMaxSeries = 5000;
  static constexpr Nanos kExpiry = 600 * kSecond;
  static constexpr Nanos kMaxWindow = 3600 * kSecond;

  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  // The selected series are stored even beyond the limit, up to twice as many.
  void Prefer(SampleFilter is_preferred) { is_preferred_ = is_preferred; }

  // Stores an origin's complete report. A cumulative value that decreases has been reset, and continues from its last
  // total. Reports with the same nonzero `layout` must list the same series in the same order, which saves the lookups.
  void Update(Origin origin, const Samples& samples, Nanos now, std::size_t layout = 0);
  // Returns whether any cumulative value is below its previous one.
  bool AnyWasReset(const Samples& samples) const;
  // Notes that the origin has restarted. Its next values count from 0, even if they already exceed the previous ones.
  void NoteRestart(Origin origin);
  // This is for an origin whose series can change their tags. The old series would count twice until they expired.
  void DropStale(Origin origin);
  // Call about once a second. Takes a checkpoint and drops what has expired.
  void Tick(Nanos now);

  // Returns the window whose length is nearest to `length`.
  Window Last(Nanos length, Nanos now) const;

  // The series are sorted by name.
  const std::map<std::string, Series>& series() const { return series_; }
  std::vector<const Series*> Named(std::string_view name) const;
  // Returns how many samples of the origin's latest report were dropped because of the limit.
  std::size_t refused(Origin origin) const;

 private:
  // An origin's latest report. Only stale series are ever erased, so the pointers stay valid.
  struct Report {
    std::vector<Series*> series;  // The series of each sample, or null if the sample was not stored.
    std::size_t layout = 0;
    std::size_t refused = 0;
    bool left_stale = false;  // A series has become stale since the last DropStale.
  };

  bool MakeRoom(Origin origin, bool is_preferred, Nanos now);

  std::map<std::string, Series> series_;
  std::deque<Checkpoint> checkpoints_;
  std::map<Origin, Report> reports_;
  SampleFilter is_preferred_ = nullptr;
  std::size_t engine_series_ = 0;
  std::uint32_t next_id_ = 0;
  Nanos last_purge_ns_ = 0;
};

}  // namespace stepscope::metrics
