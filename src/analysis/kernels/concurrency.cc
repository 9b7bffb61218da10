#include "analysis/kernels/concurrency.h"

#include <algorithm>
#include <map>
#include <utility>

#include "trace/model/intervals.h"

namespace stepscope::kernels {
namespace {

using model::kNoRow;
using model::Row;

// Finds when at least two streams are busy, from events in order of start.
class SharedTime {
 public:
  void Add(const model::GpuEvent& event) {
    const Nanos others_until = event.stream == latest_stream_ ? runner_up_ : latest_;
    const Nanos start = windows_.empty() ? event.start : std::max(event.start, windows_.back().end);
    if (const Nanos end = std::min(event.end(), others_until); end > start) windows_.push_back({0, start, end});
    if (event.stream == latest_stream_) {
      latest_ = std::max(latest_, event.end());
    } else {
      runner_up_ = std::max(runner_up_, std::min(latest_, event.end()));
      if (event.end() > latest_) latest_stream_ = event.stream;
      latest_ = std::max(latest_, event.end());
    }
  }
  std::vector<timeline::Window> Take() { return std::move(windows_); }

 private:
  Row latest_stream_ = kNoRow;
  Nanos latest_ = INT64_MIN;
  Nanos runner_up_ = INT64_MIN;  // The latest end on any other stream.
  std::vector<timeline::Window> windows_;
};

}  // namespace

HiddenTime::HiddenTime(const model::Trace& trace) {
  std::map<std::int64_t, std::size_t> numbers;
  device_of_.reserve(trace.streams.size());
  for (const model::Stream& stream : trace.streams) {
    device_of_.push_back(numbers.try_emplace(stream.device, numbers.size()).first->second);
  }
  std::vector<SharedTime> times(numbers.size());
  if (trace.streams.size() > numbers.size()) {
    for (const model::GpuEvent& event : trace.gpu) times[device_of_[event.stream]].Add(event);
  }
  devices_.reserve(times.size());
  for (SharedTime& time : times) devices_.push_back({timeline::WindowSet(time.Take())});
}

Nanos HiddenTime::Of(const model::GpuEvent& event, Nanos own) {
  auto& [shared, next] = devices_[device_of_[event.stream]];
  const std::vector<timeline::Window>& windows = shared.windows();
  while (next < windows.size() && windows[next].end <= event.start) ++next;
  return next < windows.size() && windows[next].start < event.end() ? shared.Within(event.end() - own, event.end()) : 0;
}

std::vector<Row> RunningBeside(const model::Trace& trace, Row event) {
  constexpr Row kReach = 2000;
  constexpr std::size_t kMost = 8;
  const model::GpuEvent& own = trace.gpu[event];
  const auto shared = [&](Row row) {
    return model::Overlap(own.start, own.end(), trace.gpu[row].start, trace.gpu[row].end());
  };
  std::vector<Row> rows;
  for (Row row = event - std::min(event, kReach); row < trace.gpu.size() && row < event + kReach; ++row) {
    const Row stream = trace.gpu[row].stream;
    const bool same_device = trace.streams[stream].device == trace.streams[own.stream].device;
    if (stream != own.stream && same_device && shared(row) > 0) rows.push_back(row);
  }
  std::stable_sort(rows.begin(), rows.end(), [&](Row a, Row b) { return shared(a) > shared(b); });
  rows.resize(std::min(rows.size(), kMost));
  return rows;
}

}  // namespace stepscope::kernels
