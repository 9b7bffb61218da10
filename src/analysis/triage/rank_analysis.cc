#include "analysis/triage/rank_analysis.h"

#include <fmt/core.h>

#include "base/core/parallel.h"
#include "knowledge/engines/advice.h"

namespace stepscope::triage {

const engines::Advice& RankAnalysis::advice() const {
  return (engine != nullptr ? *engine : engines::UnknownEngine()).advice;
}

RankAnalysis AnalyseRank(const timeline::Timeline& timeline, const catalog::Catalog& catalog) {
  RankAnalysis rank{.engine = timeline.engine,
                    .engine_evidence = timeline.engine_evidence,
                    .profiler = &timeline.profiler(),
                    .vendor = timeline.trace->metadata.vendor};
  rank.base_time = timeline.trace->metadata.base_time;
  rank.decisions = timeline.decisions;
  if (const model::Device* device = timeline.trace->device(); device != nullptr && device->compute_major > 0) {
    rank.compute = fmt::format("{}.{}", device->compute_major, device->compute_minor);
  }
  if (const model::Device* device = timeline.trace->device()) rank.memory_bytes = device->memory_bytes;
  InParallel(
      timeline.threads,
      {[&] { rank.tables = kernels::MakeTables(timeline, catalog); },
       [&] { rank.idle = steps::ExplainIdleTime(timeline); }, [&] { rank.lateness = steps::FindLateness(timeline); },
       [&] { rank.setup = ReadSetup(timeline); }, [&] { rank.layers = layers::FindLayers(timeline); },
       [&] { rank.digest = ranks::MakeDigest(timeline, catalog); },
       [&] { rank.roofline = roofline::Measure(timeline, catalog); },
       [&] { rank.ranges = steps::MeasureRanges(timeline); }, [&] { rank.steps = steps::DescribeSteps(timeline); }});
  return rank;
}

const floors::StageFloor* FloorOf(const RankAnalysis& rank, timeline::Stage stage) {
  const floors::StageFloor* floor = FindStage(rank.floor.stages, stage);
  return floor != nullptr && floor->has_meaningful_time() ? floor : nullptr;
}

std::string DescribeStep(const RankAnalysis& rank, timeline::Stage stage) {
  if (!rank.steps.has_steps()) return "the recording";
  return stage == timeline::Stage::kOther ? "a step" : fmt::format("a {} step", EnumName(stage));
}

std::string HowToGetStacks(const RankAnalysis& rank) {
  if (!rank.profiler->stacks.empty()) return rank.profiler->stacks;
  const std::string& how = rank.advice().stacks;
  if (rank.engine != nullptr && how.empty()) return rank.engine->name + "'s profiler does not record stacks.";
  return fmt::format("Capture with the CPU activity and with_stack on{}.",
                     how.empty() ? "" : fmt::format(" ({})", how));
}

}  // namespace stepscope::triage
