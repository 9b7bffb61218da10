#pragma once

#include <string>

#include "analysis/floors/floor.h"
#include "analysis/kernels/tables.h"
#include "analysis/layers/layers.h"
#include "analysis/ranks/digest.h"
#include "analysis/roofline/roofline.h"
#include "analysis/steps/idle.h"
#include "analysis/steps/lateness.h"
#include "analysis/steps/ranges.h"
#include "analysis/steps/steps.h"
#include "analysis/triage/setup.h"

namespace stepscope::triage {

// The results of every analysis of one trace. The trace itself is freed once they are computed.
struct RankAnalysis {
  const engines::Engine* engine = nullptr;
  std::string engine_evidence;
  const engines::ProfilerAdvice* profiler = &engines::FindProfilerAdvice("");
  std::string vendor, compute;  // For example "nvidia" and "9.0", or empty if not known.
  Nanos base_time = 0;  // Adding this to the file's times gives times since the epoch, if the profiler records them.
  std::int64_t memory_bytes = 0;  // The GPU's memory, or 0 if it is not known.
  Setup setup;
  kernels::Result tables;
  steps::Steps steps;
  steps::IdleTime idle;
  std::vector<steps::Lateness> lateness;
  steps::Ranges ranges;
  layers::Result layers;
  roofline::Result roofline;
  ranks::Digest digest;
  // The timeline's decisions, and then those of the analyses and of the rules that gave no finding.
  std::vector<timeline::Decision> decisions;
  floors::Result floor;  // It is filled in once the trace's server is known.

  // The advice is empty if the engine is not known.
  const engines::Advice& advice() const;
};

RankAnalysis AnalyseRank(const timeline::Timeline& timeline, const catalog::Catalog& catalog);

// Returns an analysis's first entry for the stage, or null.
template <typename Entry>
const Entry* FindStage(const std::vector<Entry>& entries, timeline::Stage stage) {
  const auto found = std::ranges::find(entries, stage, &Entry::stage);
  return found == entries.end() ? nullptr : &*found;
}

// Returns null unless the stage has a floor whose time is meaningful.
const floors::StageFloor* FloorOf(const RankAnalysis& rank, timeline::Stage stage);

// Returns for example "a decode step", or "the recording" if steps are not known.
std::string DescribeStep(const RankAnalysis& rank, timeline::Stage stage);

// Returns a sentence on how to record Python stacks with this trace's engine and profiler.
std::string HowToGetStacks(const RankAnalysis& rank);

// Returns the part of the stage's period that no rule had enough information to check.
steps::Budget UncheckedTime(const RankAnalysis& rank, const steps::StageSummary& stage);

}  // namespace stepscope::triage
