#pragma once

#include <string>
#include <vector>

#include "trace/timeline/stages.h"

namespace stepscope::steps {

struct StepRow {
  engines::Load load;
  Nanos start = 0, end = 0;  // On the device and the file's clock; without GPU events, on the host.
  Nanos span = 0, busy = 0;
  Nanos in_graphs = 0;  // The sum of its replayed kernels.
  std::int64_t events = 0;
  timeline::Idle idle, idle_before;
  timeline::CategoryTimes categories{};
  double outlier_ratio = 0;  // Over the median span of like steps; 0 unless it stands out.
};

struct StageSummary {
  timeline::Stage stage = timeline::Stage::kOther;
  std::int64_t steps = 0;
  Nanos median_span = 0, p90_span = 0, p99_span = 0, longest_span = 0, median_busy = 0;
  timeline::CategoryTimes mean_categories{};
  std::vector<std::size_t> outliers;  // Indexes of steps, worst first.
};

struct Steps {
  timeline::StepSource source = timeline::StepSource::kNone;
  std::string caveat;
  Nanos origin = 0;  // The trace's first timestamp, which viewers show as 0.
  bool on_host = false;
  std::vector<StepRow> steps;  // Without `has_steps`, one row for the whole recording.
  std::vector<StageSummary> stages;

  bool has_steps() const { return source != timeline::StepSource::kNone; }
};

Steps DescribeSteps(const timeline::Timeline& timeline);

}  // namespace stepscope::steps
