#pragma once

#include <optional>
#include <vector>

#include "analysis/steps/steps.h"
#include "trace/runs/unprofiled.h"

// How much each stage counts for the user, and how long its steps take without the profiler.
namespace stepscope::triage {

enum class WorkloadSource : std::uint8_t { kDefault, kFlag, kBenchmark, kProfile };

constexpr auto NamesOf(WorkloadSource) {
  using enum WorkloadSource;
  return std::to_array<Named<WorkloadSource>>(
      {{kDefault, "default"}, {kFlag, "flag"}, {kBenchmark, "benchmark"}, {kProfile, "profile"}});
}

// A typical request.
struct Workload {
  WorkloadSource source = WorkloadSource::kDefault;
  std::int64_t input_tokens = 1024, output_tokens = 1024;
};

// "2048:512". Throws InputError.
Workload ParseWorkload(std::string_view text);

// The latest of those whose batch is nearest to that of the decode steps.
const runs::Unprofiled& NearestLoad(const std::vector<runs::Unprofiled>& loads, std::optional<std::int64_t> batch);

// A step's time without the profiler, or why the load's figure is not of these steps. Neither where it has none.
struct UnprofiledStep {
  std::optional<Nanos> time;
  std::string mismatch;
};
UnprofiledStep UnprofiledStepOf(const runs::Unprofiled& load, const steps::StageSummary& stage);

struct TimedStage {
  const steps::StageSummary* summary = nullptr;
  Nanos period = 0;  // Without the profiler's cost, as far as that is known.
};

// Each stage's share of the workload's whole time. They add up to at most 1. `load` may be null.
std::vector<double> SharesOfWorkload(const std::vector<TimedStage>& stages, const Workload& workload,
                                     const runs::Unprofiled* load);

}  // namespace stepscope::triage
