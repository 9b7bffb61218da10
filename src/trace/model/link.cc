#include <algorithm>
#include <set>

#include "trace/model/calls.h"
#include "trace/model/finish.h"

namespace stepscope::model {
namespace {

// The profiler writes 0 for an unknown correlation id.
bool IsId(std::int64_t correlation) { return correlation != kNoId && correlation != 0; }

// Links GPU events to calls by correlation id. Ids can repeat or be missing, and a kernel can carry the id of the
// launch before its own. In all these cases the linker relies on a
// stream running its kernels in launch order.
class Linker {
 public:
  explicit Linker(Trace& trace) : trace_(trace), kinds_(KindsOfCalls(trace)) {
    by_id_.reserve(trace.calls.size());
    for (Row row = 0; row < trace.calls.size(); ++row) {
      if (IsId(trace.calls[row].correlation)) by_id_.emplace_back(trace.calls[row].correlation, row);
    }
    if (!std::is_sorted(by_id_.begin(), by_id_.end())) std::sort(by_id_.begin(), by_id_.end());
  }

  void Link() {
    std::vector<Row> latest(trace_.streams.size(), kNoRow);
    bool needs_order = false;
    auto first = by_id_.cbegin();
    for (GpuEvent& event : trace_.gpu) {
      needs_order |= !IsId(event.correlation);
      // All kernels of a graph share one launch, so the previous result often applies.
      if (first == by_id_.end() || first->first != event.correlation) {
        first = std::lower_bound(by_id_.cbegin(), by_id_.cend(), std::pair(event.correlation, 0U));
      }
      if (first == by_id_.end() || first->first != event.correlation) continue;
      SetCall(event, latest[event.stream] = Choose(first, event, latest[event.stream]));
      needs_order |= SharesLaunch(event);
    }
    if (needs_order) LinkByOrder();
  }

 private:
  using Entries = std::vector<std::pair<std::int64_t, Row>>;

  void SetCall(GpuEvent& event, Row call) {
    event.call = call;
    ++trace_.calls[call].gpu_events;
  }

  // A kernel launch, unlike a graph launch, starts only one kernel.
  bool SharesLaunch(const GpuEvent& event) const {
    return event.call != kNoRow && event.kind == GpuKind::kKernel && kinds_[event.call] == CallKind::kKernelLaunch &&
           trace_.calls[event.call].gpu_events > 1;
  }

  // Chooses among the calls that have the event's id, which begin at `first`. `latest` is the call that launched the
  // previous event on the same stream.
  Row Choose(Entries::const_iterator first, const GpuEvent& event, Row latest) const {
    const auto launched_before = [&](const Entries::value_type& entry) {
      return entry.first == event.correlation && trace_.calls[entry.second].start <= event.start;
    };
    if (first + 1 == by_id_.end() || !launched_before(first[1])) return first->second;
    // Ids repeat if recordings were joined, so take the last launch before the event.
    auto last = std::partition_point(first + 1, by_id_.end(), launched_before) - 1;
    if (kinds_[last->second] == CallKind::kOther) --last;
    if (kinds_[last->second] != CallKind::kKernelLaunch) return last->second;
    // Launches that share an id may all be queued at once, so prefer the first unused one after `latest`.
    const auto next = std::partition_point(first, last, [&](const Entries::value_type& entry) {
      return latest != kNoRow && trace_.calls[entry.second].start < trace_.calls[latest].end();
    });
    const bool unused = kinds_[next->second] == CallKind::kKernelLaunch && trace_.calls[next->second].gpu_events == 0;
    return (unused ? next : last)->second;
  }

  // ROCm records collective kernels without an id. Such a kernel gets the first unused launch after that of the
  // previous event on its stream, provided that the launch precedes the kernel. So does each kernel after the first
  // that carries one launch's id.
  void LinkByOrder() {
    std::set<Row> unused;
    Nanos covered_until = INT64_MIN;  // A driver launch may be nested in a runtime launch.
    for (Row row = 0; row < trace_.calls.size(); ++row) {
      const Call& call = trace_.calls[row];
      if (kinds_[row] != CallKind::kKernelLaunch) continue;
      if (call.gpu_events == 0 && call.end() > covered_until) unused.insert(unused.end(), row);
      covered_until = std::max(covered_until, call.end());
    }
    std::vector<Row> from(trace_.streams.size(), 0);
    std::vector<bool> taken(trace_.calls.size());
    for (GpuEvent& event : trace_.gpu) {
      if (SharesLaunch(event) && taken[event.call]) {
        const auto next = unused.lower_bound(std::max(from[event.stream], event.call));
        if (next != unused.end() && trace_.calls[*next].thread == trace_.calls[event.call].thread &&
            MayHaveLaunched(trace_.calls[*next], event)) {
          --trace_.calls[event.call].gpu_events;
          SetCall(event, *next);
          unused.erase(next);
        }
      } else if (!IsId(event.correlation) && event.kind == GpuKind::kKernel) {
        const auto next = unused.lower_bound(from[event.stream]);
        if (next == unused.end() || !MayHaveLaunched(trace_.calls[*next], event)) continue;
        SetCall(event, *next);
        unused.erase(next);
      }
      if (event.call == kNoRow) continue;
      from[event.stream] = event.call;
      taken[event.call] = true;
    }
  }

  static bool MayHaveLaunched(const Call& call, const GpuEvent& event) {
    return call.start <= event.start && (call.kernel == NameId::kNone || call.kernel == event.name);
  }

  Trace& trace_;
  const std::vector<CallKind> kinds_;
  Entries by_id_;
};

}  // namespace

void LinkLaunches(Trace& trace, const std::map<std::int64_t, Row>& collective_of_operator) {
  Linker(trace).Link();
  if (collective_of_operator.empty()) return;
  for (GpuEvent& event : trace.gpu) {
    if (event.call == kNoRow || event.collective != kNoRow || event.kind != GpuKind::kKernel) continue;
    const auto record = collective_of_operator.find(trace.calls[event.call].external_id);
    if (record != collective_of_operator.end()) event.collective = record->second;
  }
}

}  // namespace stepscope::model
