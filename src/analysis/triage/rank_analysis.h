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

// All that is kept of a trace.
struct RankAnalysis {
  const engines::Engine* engine = nullptr;
  std::string engine_evidence;
  const engines::ProfilerAdvice* profiler = &engines::AdviceOfProfiler("");
  std::string vendor, compute;  // "nvidia", "9.0"; empty where not known.
  Setup setup;
  kernels::Result tables;
  steps::Steps steps;
  steps::IdleTime idle;
  std::vector<steps::Lateness> lateness;
  steps::Ranges ranges;
  layers::Result layers;
  roofline::Result roofline;
  ranks::Digest digest;
  floors::Result floor;  // Filled in once the run is known.

  // Empty where the engine is not known.
  const engines::Advice& advice() const;
};

RankAnalysis AnalyseRank(const timeline::Timeline& timeline, const catalog::Catalog& catalog);

// An analysis's first entry for the stage, or null.
template <typename Entry>
const Entry* FindStage(const std::vector<Entry>& entries, timeline::Stage stage) {
  const auto found = std::ranges::find(entries, stage, &Entry::stage);
  return found == entries.end() ? nullptr : &*found;
}

// Null unless it has a time that tells something.
const floors::StageFloor* FloorOf(const RankAnalysis& rank, timeline::Stage stage);

// "a decode step", or "the recording" where steps are not known.
std::string DescribeStep(const RankAnalysis& rank, timeline::Stage stage);

// "Capture with with_stack on: …", for what needs stacks.
std::string HowToGetStacks(const RankAnalysis& rank);

}  // namespace stepscope::triage
