#include "analysis/kernels/concurrency.h"

#include <algorithm>
#include <map>

#include "trace/model/intervals.h"
#include "trace/timeline/host_time.h"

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

Concurrency::Concurrency(const model::Trace& trace)
    : trace_(trace), hidden_(trace.gpu.size()), previous_(trace.gpu.size(), kNoRow), next_(trace.gpu.size(), kNoRow) {
  std::map<std::int64_t, SharedTime> devices;
  std::vector<Row> last(trace.streams.size(), kNoRow);
  for (Row row = 0; row < trace.gpu.size(); ++row) {
    const model::GpuEvent& event = trace.gpu[row];
    devices[trace.streams[event.stream].device].Add(event);
    previous_[row] = last[event.stream];
    if (previous_[row] != kNoRow) next_[previous_[row]] = row;
    last[event.stream] = row;
  }
  std::map<std::int64_t, timeline::WindowSet> shared;
  for (auto& [device, time] : devices) shared.emplace(device, time.Take());
  for (Row row = 0; row < trace.gpu.size(); ++row) {
    const model::GpuEvent& event = trace.gpu[row];
    hidden_[row] = shared.at(trace.streams[event.stream].device).Within(event.start, event.end());
  }
}

std::vector<Row> Concurrency::Beside(Row event) const {
  constexpr Row kReach = 2000;
  constexpr std::size_t kMost = 8;
  const model::GpuEvent& own = trace_.gpu[event];
  const auto shared = [&](Row row) {
    return model::Overlap(own.start, own.end(), trace_.gpu[row].start, trace_.gpu[row].end());
  };
  std::vector<Row> rows;
  for (Row row = event - std::min(event, kReach); row < trace_.gpu.size() && row < event + kReach; ++row) {
    const Row stream = trace_.gpu[row].stream;
    const bool same_device = trace_.streams[stream].device == trace_.streams[own.stream].device;
    if (stream != own.stream && same_device && shared(row) > 0) rows.push_back(row);
  }
  std::stable_sort(rows.begin(), rows.end(), [&](Row a, Row b) { return shared(a) > shared(b); });
  rows.resize(std::min(rows.size(), kMost));
  return rows;
}

}  // namespace stepscope::kernels
