#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/metrics/sample.h"

namespace stepscope::metrics {

// Who reports a series. Each reports all of its series at once.
enum class Origin { kEngine, kHealth, kConsole, kHost, kCgroup, kProcesses, kThreads, kAmd, kNvml, kInjected };

struct Series {
  Sample latest;  // Its cumulative values carry on across the source's resets.
  Origin origin = Origin::kEngine;
  bool stale = false;  // Its origin's latest report lacked it.
  Nanos updated_ns = 0;

  std::uint32_t id = 0;
  Nanos first_ns = 0;
  std::vector<double> first;    // The first reading.
  std::vector<double> carried;  // What resets have taken from the source's own figures. Empty until there is one.
};

// The cumulative values of all series at one moment.
struct Checkpoint {
  struct Place {
    std::uint32_t id, offset, size;
  };
  Nanos at_ns = 0;
  Nanos keep_until_ns = 0;
  std::vector<Place> places;  // By id.
  std::vector<double> cells;  // For each series, the time of its reading and then its values.
};

// A stretch of time that ends now. Valid until the store changes.
class Window {
 public:
  Window() = default;  // The whole run.
  explicit Window(const Checkpoint* start) : start_(start) {}

  // 0 for the whole run.
  Nanos start_ns() const { return start_ ? start_->at_ns : 0; }
  // What the series gained in the window; a gauge's latest value.
  void Values(const Series& series, std::vector<double>& values) const;
  std::vector<double> Values(const Series& series) const;
  // Of values[index], between the series' own readings. Nothing before its second reading, or once it is stale.
  std::optional<double> PerSecond(const Series& series, std::size_t index = 0) const;

 private:
  std::span<const double> Before(const Series& series) const;

  const Checkpoint* start_ = nullptr;
};

// The latest value of every series, and enough of the past hour to answer for a window. Not thread-safe.
class Store {
 public:
  // For the engine's series, and again for ours, so that neither crowds the other out.
  static constexpr std::size_t kMostSeries = 5000;
  static constexpr Nanos kExpiry = 600 * kSecond;
  static constexpr Nanos kLongestWindow = 3600 * kSecond;

  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  // These series find room beyond the limit.
  void Prefer(SampleFilter is_preferred) { is_preferred_ = is_preferred; }

  // Takes an origin's whole report. A cumulative value that falls has been reset, and goes on from where it was.
  // Reports with one `layout`, other than 0, list the same series in the same order, which spares looking them up.
  void Update(Origin origin, const Samples& samples, Nanos now, std::size_t layout = 0);
  // Whether any cumulative value is below its last reading.
  bool AnyFell(const Samples& samples) const;
  // The origin has restarted: its next values count from 0, even those that have already passed their last reading.
  void Restarted(Origin origin);
  // For an origin whose series can change their tags: the old ones would count twice until they expired.
  void DropStale(Origin origin);
  // Call about once a second. Takes a checkpoint and drops what has expired.
  void Tick(Nanos now);

  // The window whose length is nearest to `length`.
  Window Last(Nanos length, Nanos now) const;

  // Ordered by name.
  const std::map<std::string, Series>& series() const { return series_; }
  std::vector<const Series*> Named(std::string_view name) const;
  // How many samples of the origin's latest report found no room.
  std::size_t refused(Origin origin) const;

 private:
  // An origin's latest report. Only stale series are ever erased, so these stay valid.
  struct Report {
    std::vector<Series*> series;  // Of each sample; null where it was not stored.
    std::size_t layout = 0;
    std::size_t refused = 0;
    bool left_stale = false;  // Since the last DropStale.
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
