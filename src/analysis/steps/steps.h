#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/steps/budget.h"
#include "trace/timeline/stages.h"

namespace stepscope::steps {

struct StepRow {
  engines::Load load;
  Nanos start = 0, end = 0;  // On the device and the file's clock; without GPU events, on the host.
  Nanos span = 0, period = 0, busy = 0;
  std::int64_t events = 0;
  timeline::Idle idle, idle_before;
  timeline::CategoryTimes categories{};
  double outlier_ratio = 0;  // Over the median period of like steps; 0 unless it stands out.
};

// A stage's typical steps of the size that stands for it, and their means.
struct UsualStep {
  engines::Load load;  // Of the one that is nearest the period.
  Nanos period = 0;
  llm::RoleTimes own;
};

struct StageSummary {
  timeline::Stage stage = timeline::Stage::kOther;
  std::int64_t steps = 0;
  Nanos period = 0;                 // See timeline::StagePeriod.
  std::vector<model::Row> typical;  // The steps that stand for it.
  Budget budget;
  Nanos p90_period = 0, longest_period = 0;
  Nanos median_span = 0, p90_span = 0, p99_span = 0, longest_span = 0, median_busy = 0;
  timeline::CategoryTimes mean_categories{};
  std::optional<std::int64_t> batch, tokens;           // Medians.
  std::optional<std::int64_t> largest_size;            // Tokens, else requests.
  timeline::Replay replay = timeline::Replay::kEager;  // Of most typical steps.
  bool any_replayed = false, speculative = false;
  std::vector<std::size_t> outliers;  // Indexes of steps, worst first.
  UsualStep usual;

  // Filled in from beyond the trace.
  std::optional<Nanos> unprofiled;       // The period without the profiler.
  std::optional<double> workload_share;  // Only on the shown rank.
};

struct Steps {
  timeline::StepSource source = timeline::StepSource::kNone;
  std::string caveat;
  Nanos origin = 0;  // The trace's first timestamp, which viewers show as 0.
  bool on_host = false;
  bool stages_inferred = false;
  std::vector<StepRow> steps;  // Without `has_steps`, one row for the whole recording.
  std::vector<StageSummary> stages;

  bool has_steps() const { return source != timeline::StepSource::kNone; }
};

Steps DescribeSteps(const timeline::Timeline& timeline);

}  // namespace stepscope::steps
