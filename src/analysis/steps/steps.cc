#include "analysis/steps/steps.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/core/statistics.h"
#include "trace/timeline/host_work.h"

namespace stepscope::steps {
namespace {

using model::Row;

// Steps count as similar if their sizes fall in the same quarter of a doubling, which spans 19%.
constexpr double kSizesPerDoubling = 4;
constexpr std::size_t kMinSimilarSteps = 3;
// An outlier exceeds the median by a fifth, and by six median absolute deviations (four standard deviations).
constexpr Nanos kMinExcessDivisor = 5, kMinExcessDeviations = 6;

StepRow DescribeStep(const timeline::Timeline& timeline, const timeline::Step& step) {
  StepRow row{.load = step.load,
              .start = step.start,
              .end = step.end,
              .span = step.span(),
              .period = step.period(),
              .busy = step.busy,
              .events = std::ssize(step.events),
              .idle = step.idle,
              .idle_before = step.idle_before,
              .categories = TimeByCategory(timeline, step.events)};
  for (const timeline::HostWork& work : HostWorkOf(timeline, step)) {
    row.categories[static_cast<std::size_t>(timeline.kernels[work.kernel].category)] += work.end - work.start;
  }
  return row;
}

void SummariseLoad(const timeline::Timeline& timeline, const std::vector<Row>& rows, StageSummary& summary) {
  std::vector<std::int64_t> batches, tokens;
  for (const Row row : rows) {
    const timeline::Step& step = timeline.steps[row];
    if (step.load.batch) batches.push_back(*step.load.batch);
    if (step.load.tokens) tokens.push_back(*step.load.tokens);
    summary.speculative |= step.load.speculative;
    summary.any_replayed |= step.replay != timeline::Replay::kEager;
  }
  if (!batches.empty()) summary.batch = Median(batches);
  if (!tokens.empty()) summary.tokens = Median(tokens);
  const std::vector<std::int64_t>& sizes = tokens.empty() && !HasPrompts(summary.stage) ? batches : tokens;
  if (!sizes.empty()) summary.largest_size = std::ranges::max(sizes);
  std::vector<timeline::Replay> replays;
  replays.reserve(summary.typical.size());
  for (const Row row : summary.typical) replays.push_back(timeline.steps[row].replay);
  std::ranges::sort(replays);
  summary.replay = replays[replays.size() / 2];
}

// It reads the host's calls, so it also sees graphs that hold little of the model or whose kernels the file lacks.
bool LaunchesGraphs(const timeline::Timeline& timeline, const StageSummary& summary) {
  const auto any_between = [&](Nanos from, Nanos to) {
    const std::vector<model::Call>& calls = timeline.trace->calls;
    auto row = static_cast<std::size_t>(std::ranges::lower_bound(calls, from, {}, &model::Call::start) - calls.begin());
    for (; row < calls.size() && calls[row].start <= to; ++row) {
      if (timeline.call_kinds[row] == model::CallKind::kGraphLaunch) return true;
    }
    return false;
  };
  if (summary.stage == timeline::Stage::kOther) return any_between(INT64_MIN, INT64_MAX);
  return std::ranges::any_of(summary.typical, [&](Row row) {
    return any_between(timeline.steps[row].host_start, timeline.steps[row].host_end);
  });
}

RepresentativeStep FindRepresentativeStep(const timeline::Timeline& timeline, const StageSummary& summary) {
  const auto distance = [&](Row row) { return std::abs(timeline.steps[row].period() - summary.period); };
  RepresentativeStep mean{timeline.steps[std::ranges::min(summary.typical, {}, distance)].load};
  std::int64_t similar = 0;
  for (const Row row : summary.typical) {
    const timeline::Step& step = timeline.steps[row];
    if (step.load.batch != mean.load.batch || step.load.tokens != mean.load.tokens) continue;
    ++similar;
    mean.period += step.period();
    for (const Row event : step.events) mean.own[timeline.roles[event]] += timeline.OwnTime(event);
  }
  for (const auto& [role, name] : kNamesOf<llm::Role>) mean.own[role] /= similar;
  mean.period = similar == std::ssize(summary.typical) ? summary.period : mean.period / similar;
  return mean;
}

// Compares each step only with steps of a similar size, so that a long prompt is not an outlier.
void MarkOutliers(std::vector<StepRow>& steps, const std::vector<Row>& of_stage, StageSummary& summary) {
  std::map<long, std::vector<Row>> by_size;
  for (const Row row : of_stage) {
    const engines::Load& load = steps[row].load;
    // A prefill's time depends on its token count, so it cannot be compared if that is not known.
    if (!load.tokens && HasPrompts(load.stage)) continue;
    by_size[std::lround(kSizesPerDoubling * std::log2(load.tokens.value_or(load.batch.value_or(0)) + 1))].push_back(
        row);
  }
  for (const auto& [size, rows] : by_size) {
    if (rows.size() < kMinSimilarSteps) continue;
    std::vector<Nanos> values;
    for (const Row row : rows) values.push_back(steps[row].period);
    const Nanos median = Median(values);
    for (Nanos& value : values) value = std::abs(value - median);
    const Nanos threshold = median + std::max(median / kMinExcessDivisor, kMinExcessDeviations * Median(values));
    for (const Row row : rows) {
      if (median == 0 || steps[row].period <= threshold) continue;
      steps[row].outlier_ratio = Share(steps[row].period, median);
      summary.outliers.push_back(row);
    }
  }
  std::ranges::stable_sort(summary.outliers, std::greater(), [&](std::size_t row) { return steps[row].outlier_ratio; });
}

}  // namespace

Steps DescribeSteps(const timeline::Timeline& timeline) {
  Steps result{timeline.step_source, timeline.step_caveat, timeline::Origin(*timeline.trace),
               timeline.trace->gpu.empty(), timeline.stages_inferred};
  result.start_up = timeline.start_up;
  result.steps.reserve(timeline.steps.size());
  for (const timeline::Step& step : timeline.steps) result.steps.push_back(DescribeStep(timeline, step));
  for (const auto& [stage, rows] : StepsByStage(timeline)) {
    std::vector<Nanos> spans, periods, busy;
    timeline::CategoryTimes categories{};
    std::vector<Row> serving = rows;
    if (!timeline.steps[rows.back()].warms_up)
      std::erase_if(serving, [&](Row row) { return timeline.steps[row].warms_up; });
    for (const Row row : serving) {
      const StepRow& step = result.steps[row];
      spans.push_back(step.span);
      periods.push_back(step.period);
      busy.push_back(step.busy);
      for (std::size_t i = 0; i < categories.size(); ++i) categories[i] += step.categories[i];
    }
    for (Nanos& time : categories) time /= std::ssize(serving);
    const timeline::StagePeriod period = PeriodOf(timeline, rows);
    StageSummary& summary = result.stages.emplace_back(
        StageSummary{stage, std::ssize(rows), period.period, period.typical, MakeBudget(timeline, period),
                     Quantile(periods, 0.9), Quantile(periods, 1.0), Median(spans), Quantile(spans, 0.9),
                     Quantile(spans, 0.99), Quantile(spans, 1.0), Median(busy), categories});
    SummariseLoad(timeline, rows, summary);
    summary.representative = FindRepresentativeStep(timeline, summary);
    summary.launches_graphs = LaunchesGraphs(timeline, summary);
    MarkOutliers(result.steps, serving, summary);
  }
  return result;
}

}  // namespace stepscope::steps
