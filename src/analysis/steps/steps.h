#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/steps/budget.h"
#include "trace/timeline/stages.h"

namespace stepscope::steps {

struct StepRow {
  engines::Load load;
  Nanos start = 0, end = 0;  // On the file's clock. They are the host's times if there are no GPU events.
  Nanos span = 0, period = 0, busy = 0;
  std::int64_t events = 0;
  timeline::Idle idle, idle_before;
  timeline::CategoryTimes categories{};
  double outlier_ratio = 0;  // Its period over the median of similar steps. It is 0 unless the step is an outlier.
};

// The means over those typical steps of a stage that have the same batch size and token count.
struct RepresentativeStep {
  engines::Load load;  // The load of the typical step whose period is nearest the stage's.
  Nanos period = 0;
  llm::RoleTimes own;
};

struct StageSummary {
  timeline::Stage stage = timeline::Stage::kOther;
  std::int64_t steps = 0;
  Nanos period = 0;                 // See timeline::StagePeriod.
  std::vector<model::Row> typical;  // The steps that the budget is averaged over.
  Budget budget;
  Nanos p90_period = 0, longest_period = 0;
  Nanos median_span = 0, p90_span = 0, p99_span = 0, longest_span = 0, median_busy = 0;
  timeline::CategoryTimes mean_categories{};
  std::optional<std::int64_t> batch, tokens;           // Medians.
  std::optional<std::int64_t> largest_size;            // In tokens if they are known, else in requests.
  timeline::Replay replay = timeline::Replay::kEager;  // The median over the typical steps.
  bool any_replayed = false, speculative = false;
  bool launches_graphs = false;  // A typical step launches a graph, or any part of the trace if the stage is not known.
  std::vector<std::size_t> outliers;  // Indexes of steps, worst first.
  RepresentativeStep representative;

  // These two are filled in later, from evidence outside the trace.
  std::optional<Nanos> unprofiled;       // The period without the profiler.
  std::optional<double> workload_share;  // Set only on the shown rank.
};

struct Steps {
  timeline::StepSource source = timeline::StepSource::kNone;
  std::string caveat;
  Nanos origin = 0;  // The trace's first timestamp, which viewers show as 0.
  bool on_host = false;
  bool stages_inferred = false;
  std::vector<StepRow> steps;  // If no steps were found, one row covers the whole recording.
  std::vector<StageSummary> stages;
  timeline::StartUp start_up;

  bool has_steps() const { return source != timeline::StepSource::kNone; }
};

Steps DescribeSteps(const timeline::Timeline& timeline);

}  // namespace stepscope::steps
