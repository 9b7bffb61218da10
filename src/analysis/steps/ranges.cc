#include "analysis/steps/ranges.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/core/statistics.h"
#include "base/core/text.h"
#include "trace/timeline/host_time.h"

namespace stepscope::steps {
namespace {

using model::Row;
using timeline::Timeline;

std::string_view WithoutArguments(std::string_view name) {
  if (name.starts_with("ProfilerStep#")) return "ProfilerStep";
  if (name.ends_with(']')) return name;
  for (std::size_t space; (space = name.rfind(' ')) != name.npos && Contains(name.substr(space), "=");) {
    name = name.substr(0, space);
  }
  return name;
}

// Running totals over launches in order of time.
class LaunchTotals {
 public:
  void Add(Nanos start, Nanos gpu, bool eager) {
    starts_.push_back(start);
    gpu_.push_back(gpu_.back() + gpu);
    eager_.push_back(eager_.back() + (eager ? 1 : 0));
  }
  void Charge(Nanos start, Nanos end, RangeRow& row) const {
    const auto first = std::lower_bound(starts_.begin(), starts_.end(), start) - starts_.begin();
    const auto last = std::lower_bound(starts_.begin(), starts_.end(), end) - starts_.begin();
    row.gpu += gpu_[last] - gpu_[first];
    row.eager_launches += eager_[last] - eager_[first];
  }

 private:
  std::vector<Nanos> starts_;
  std::vector<Nanos> gpu_{0};
  std::vector<std::int64_t> eager_{0};
};

// One for each thread.
std::vector<LaunchTotals> TotalsByThread(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  std::vector<Nanos> by_call(trace.calls.size());
  for (const model::GpuEvent& event : trace.gpu) {
    if (event.call != model::kNoRow) by_call[event.call] += event.duration;
  }
  std::vector<LaunchTotals> totals(trace.threads.size());
  for (Row call = 0; call < trace.calls.size(); ++call) {
    if (trace.calls[call].gpu_events == 0) continue;
    const bool eager = timeline.call_kinds[call] == model::CallKind::kKernelLaunch;
    totals[timeline.call_threads[call]].Add(trace.calls[call].start, by_call[call], eager);
  }
  return totals;
}

std::vector<RangeVerdict> ApplyRules(const Timeline& timeline, const std::vector<RangeRow>& rows, Nanos extent) {
  std::vector<std::int64_t> batches;
  batches.reserve(timeline.steps.size());
  for (const timeline::Step& step : timeline.steps) batches.push_back(step.load.batch.value_or(INT32_MAX));
  std::vector<RangeVerdict> verdicts;
  std::set<std::string_view> explained;
  for (const engines::RangeRule& rule : timeline.engine->trace.range_rules) {
    RangeVerdict verdict{&rule};
    std::int64_t eager_launches = 0;
    bool repeats = false;
    for (const RangeRow& row : rows) {
      if (std::count(rule.ranges.begin(), rule.ranges.end(), row.name) == 0) continue;
      verdict.count += row.count;
      verdict.host += row.host;
      verdict.idle += row.idle;
      eager_launches += row.eager_launches;
      repeats |= explained.contains(row.name);
    }
    verdict.share = Share(verdict.host, extent);
    if (verdict.count == 0 || repeats || verdict.share < rule.least_share) continue;
    if (Median(batches) > rule.largest_batch || (rule.needs_eager_launches && eager_launches == 0)) continue;
    explained.insert(rule.ranges.begin(), rule.ranges.end());
    verdicts.push_back(verdict);
  }
  return verdicts;
}

}  // namespace

Ranges MeasureRanges(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  if (std::ranges::all_of(trace.threads, [](const model::Thread& thread) { return thread.annotations.empty(); })) {
    return {};
  }
  const std::vector<LaunchTotals> totals = TotalsByThread(timeline);
  std::vector<timeline::Window> late;
  for (const timeline::Gap& gap : timeline.gaps) {
    if (gap.has_culprit()) late.push_back({0, gap.start, gap.start + gap.idle.sync + gap.idle.host});
  }
  const timeline::WindowSet idle(std::move(late));

  std::map<std::string_view, RangeRow> rows;
  Nanos first = INT64_MAX;
  Nanos last = INT64_MIN;
  for (Row thread = 0; thread < trace.threads.size(); ++thread) {
    std::map<std::string_view, Nanos> counted_until;  // A range inside another of its name adds no time.
    for (const model::Span& span : trace.threads[thread].annotations) {
      const std::string_view name = WithoutArguments(trace[span.name]);
      RangeRow& row = rows[name];
      ++row.count;
      Nanos& until = counted_until.try_emplace(name, span.start).first->second;
      const Nanos start = std::max(until, span.start);
      until = std::max(start, span.end());
      row.host += until - start;
      row.idle += idle.Within(start, until);
      // The profiler's step covers the backward pass, which runs on a thread of its own.
      if (name == "ProfilerStep") {
        for (const LaunchTotals& any : totals) any.Charge(start, until, row);
      } else {
        totals[thread].Charge(start, until, row);
      }
      first = std::min(first, span.start);
      last = std::max(last, span.end());
    }
  }

  Ranges ranges;
  for (auto& [name, row] : rows) {
    row.name = name;
    ranges.rows.push_back(std::move(row));
  }
  std::stable_sort(ranges.rows.begin(), ranges.rows.end(), [](auto& a, auto& b) { return a.host > b.host; });
  if (timeline.engine != nullptr) {
    ranges.verdicts = ApplyRules(timeline, ranges.rows, last - first);
    ranges.note = timeline.engine->advice.note;
  }
  return ranges;
}

}  // namespace stepscope::steps
