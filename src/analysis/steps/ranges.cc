#include "analysis/steps/ranges.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/core/statistics.h"
#include "base/core/text.h"
#include "knowledge/engines/advice.h"
#include "trace/timeline/host_time.h"
#include "trace/timeline/periods.h"
#include "trace/timeline/stages.h"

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

// Keeps prefix sums over one thread's launches at each mark, which is a time at which a range starts or ends. What a
// range launched is then the difference of two sums.
class LaunchTotals {
 public:
  explicit LaunchTotals(std::vector<Nanos> marks) : marks_(std::move(marks)) {
    std::ranges::sort(marks_);
    before_.resize(marks_.size() + 1);
  }
  void Add(Nanos start, Nanos gpu, bool eager) {
    const bool same = (last_ == 0 || marks_[last_ - 1] <= start) && (last_ == marks_.size() || start < marks_[last_]);
    if (!same) last_ = std::ranges::upper_bound(marks_, start) - marks_.begin();
    before_[last_].first += gpu;
    before_[last_].second += eager ? 1 : 0;
  }
  void Finish() {
    for (std::size_t i = 1; i < before_.size(); ++i)
      before_[i] = {before_[i].first + before_[i - 1].first, before_[i].second + before_[i - 1].second};
  }
  void Charge(Nanos start, Nanos end, RangeRow& row) const {
    const auto& first = before_[std::ranges::lower_bound(marks_, start) - marks_.begin()];
    const auto& last = before_[std::ranges::lower_bound(marks_, end) - marks_.begin()];
    row.gpu += last.first - first.first;
    row.eager_launches += last.second - first.second;
  }

 private:
  std::vector<Nanos> marks_;
  std::vector<std::pair<Nanos, std::int64_t>> before_;  // The GPU time and eager launches before each mark.
  std::size_t last_ = 0;
};

// The profiler's step covers the backward pass, which runs on a thread of its own.
bool CoversAllThreads(std::string_view name) { return name == "ProfilerStep"; }

// Returns the totals of each thread that launches work.
std::map<Row, LaunchTotals> TotalsByThread(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  std::vector<Nanos> shared;
  for (const model::Thread& thread : trace.threads) {
    for (const model::Span& span : thread.annotations) {
      if (CoversAllThreads(WithoutArguments(trace[span.name]))) shared.insert(shared.end(), {span.start, span.end()});
    }
  }
  std::map<Row, LaunchTotals> totals;
  const auto of_call = [&](Row call) -> LaunchTotals& {
    const Row thread = timeline.call_threads[call];
    if (const auto known = totals.find(thread); known != totals.end()) return known->second;
    std::vector<Nanos> marks = shared;
    for (const model::Span& span : trace.threads[thread].annotations)
      marks.insert(marks.end(), {span.start, span.end()});
    return totals.emplace(thread, std::move(marks)).first->second;
  };
  for (Row row = 0; row < trace.gpu.size(); ++row) {
    if (const Row call = trace.gpu[row].call; call != model::kNoRow)
      of_call(call).Add(trace.calls[call].start, timeline.OwnTime(row), false);
  }
  for (Row call = 0; call < trace.calls.size(); ++call) {
    if (trace.calls[call].gpu_events > 0 && timeline.call_kinds[call] == model::CallKind::kKernelLaunch)
      of_call(call).Add(trace.calls[call].start, 0, true);
  }
  for (auto& [thread, own] : totals) own.Finish();
  return totals;
}

std::vector<RangeRuleMatch> ApplyRules(const Timeline& timeline, const Ranges& ranges, Nanos extent) {
  std::vector<std::int64_t> batches;
  batches.reserve(timeline.steps.size());
  for (const timeline::Step& step : timeline.steps) batches.push_back(step.load.batch.value_or(INT32_MAX));
  std::vector<RangeRuleMatch> matches;
  std::set<std::string_view> explained;
  for (const engines::RangeRule& rule : timeline.engine->trace.range_rules) {
    RangeRuleMatch match{&rule};
    std::int64_t eager_launches = 0;
    bool repeats = false;
    const auto named = [&](const RangeRow& row) { return std::ranges::count(rule.ranges, row.name) > 0; };
    for (const RangeRow& row : ranges.rows) {
      if (!named(row)) continue;
      match.count += row.count;
      match.host += row.host;
      eager_launches += row.eager_launches;
      repeats |= explained.contains(row.name);
    }
    match.share = Share(match.host, extent);
    if (match.count == 0 || repeats || match.share < rule.min_share) continue;
    if (Median(batches) > rule.max_batch || (rule.needs_eager_launches && eager_launches == 0)) continue;
    for (const auto& [stage, rows] : ranges.by_stage) {
      for (const RangeRow& row : rows) match.idle_per_step[stage] += named(row) ? row.typical_idle : 0;
    }
    explained.insert(rule.ranges.begin(), rule.ranges.end());
    matches.push_back(match);
  }
  return matches;
}

void AddLateWindows(const Timeline& timeline, std::span<const timeline::Gap> gaps,
                    std::vector<timeline::Window>& windows) {
  for (const timeline::Gap& gap : gaps) {
    if (gap.has_late_launch()) windows.push_back(LateWindow(timeline, gap));
  }
}

struct StageRows {
  timeline::StagePeriod period;
  timeline::WindowSet typical_idle;
  std::map<std::string_view, RangeRow> rows;
};

std::map<timeline::Stage, StageRows> EmptyStages(const Timeline& timeline) {
  std::map<timeline::Stage, StageRows> stages;
  for (const auto& [stage, steps] : StepsByStage(timeline)) {
    timeline::StagePeriod period = PeriodOf(timeline, steps);
    std::vector<timeline::Window> late;
    for (const Row row : period.typical)
      AddLateWindows(timeline, GapsIn(timeline, timeline.steps[row].period_start, timeline.steps[row].end), late);
    stages.emplace(stage, StageRows{std::move(period), timeline::WindowSet(std::move(late))});
  }
  if (stages.empty()) stages.emplace(timeline::Stage::kOther, StageRows{{}, timeline::WindowSet({})});
  return stages;
}

timeline::Stage StageAt(const Timeline& timeline, Nanos time) {
  if (timeline.steps.empty()) return timeline::Stage::kOther;
  const auto ended = [&](const timeline::Step& step) { return step.host_end < time; };
  return std::partition_point(timeline.steps.begin(), timeline.steps.end() - 1, ended)->load.stage;
}

std::vector<RangeRow> SortByHostTime(const std::map<std::string_view, RangeRow>& by_name) {
  std::vector<RangeRow> rows;
  rows.reserve(by_name.size());
  for (const auto& [name, row] : by_name) rows.emplace_back(row).name = name;
  std::ranges::stable_sort(rows, std::greater(), &RangeRow::host);
  return rows;
}

}  // namespace

Ranges MeasureRanges(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  if (std::ranges::all_of(trace.threads, [](const model::Thread& thread) { return thread.annotations.empty(); })) {
    return {};
  }
  const std::map<Row, LaunchTotals> totals = TotalsByThread(timeline);
  std::vector<timeline::Window> late;
  late.reserve(std::ranges::count_if(timeline.gaps, &timeline::Gap::has_late_launch));
  AddLateWindows(timeline, timeline.gaps, late);
  const timeline::WindowSet idle(std::move(late));

  std::map<timeline::Stage, StageRows> stages = EmptyStages(timeline);
  Nanos first = INT64_MAX;
  Nanos last = INT64_MIN;
  for (Row thread = 0; thread < trace.threads.size(); ++thread) {
    std::map<std::string_view, Nanos> counted_until;  // A range inside another of its name adds no time.
    for (const model::Span& span : trace.threads[thread].annotations) {
      const std::string_view name = WithoutArguments(trace[span.name]);
      StageRows& stage = stages.at(StageAt(timeline, span.start));
      RangeRow& row = stage.rows[name];
      ++row.count;
      Nanos& until = counted_until.try_emplace(name, span.start).first->second;
      const Nanos start = std::max(until, span.start);
      until = std::max(start, span.end());
      row.host += until - start;
      row.idle += idle.Within(start, until);
      row.typical_idle += stage.period.PerStep(stage.typical_idle.Within(start, until));
      if (CoversAllThreads(name)) {
        for (const auto& [launcher, launched] : totals) launched.Charge(start, until, row);
      } else if (const auto own = totals.find(thread); own != totals.end()) {
        own->second.Charge(start, until, row);
      }
      first = std::min(first, span.start);
      last = std::max(last, span.end());
    }
  }
  Ranges ranges;
  std::map<std::string_view, RangeRow> all;
  for (const auto& [stage, in_stage] : stages) {
    ranges.by_stage[stage] = SortByHostTime(in_stage.rows);
    for (const auto& [name, row] : in_stage.rows) {
      RangeRow& sum = all[name];
      sum.count += row.count;
      sum.host += row.host;
      sum.gpu += row.gpu;
      sum.idle += row.idle;
      sum.eager_launches += row.eager_launches;
    }
  }
  ranges.rows = SortByHostTime(all);
  if (timeline.engine != nullptr) {
    ranges.rule_matches = ApplyRules(timeline, ranges, last - first);
    ranges.note = timeline.engine->advice.note;
  }
  return ranges;
}

}  // namespace stepscope::steps
