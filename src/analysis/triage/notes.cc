#include "analysis/triage/notes.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"

namespace stepscope::triage {
namespace {

// The shares above which something unknown is worth a note.
constexpr double kNotableInGraphs = 0.01;     // Of GPU time.
constexpr double kNotableUnsourced = 0.5;     // Of GPU time.
constexpr double kNotableCollectives = 0.05;  // Of GPU time.
constexpr double kNotableUnrecorded = 0.05;   // Of the recording.
constexpr double kNotableWarmUp = 0.2;        // Of the first step.
constexpr double kNotableUnjudged = 0.25;     // Of the period.
constexpr double kLeastPartNamed = 0.01;      // Of the period.
// With so much of GPU time in a role, a report needs no sources.
constexpr double kMostlyPlaced = 0.9;

std::string InBrackets(const std::string& text) { return text.empty() ? "" : fmt::format(" ({})", text); }

std::string NoteOnSources(const RankAnalysis& rank) {
  const kernels::Sourcing& sourcing = rank.tables.sourcing;
  const Nanos total = rank.tables.own;
  // No mapping gives sources to a replay without kernels, and a warning says what does.
  if (rank.tables.TimeOf(catalog::Category::kGraph) > 0) return "";
  if (Share(sourcing.unsourced_in_graphs, total) > kNotableInGraphs) {
    if (Share(sourcing.with_role, total) >= kMostlyPlaced) {
      return fmt::format(
          "Kernels in replayed graphs have their roles from their place in the layer. For Python sites and shapes too, "
          "pass --mapping-input with a trace that has stacks on and graphs off{}.",
          InBrackets(rank.advice().graphs_off));
    }
    return fmt::format(
        "{} ({} of GPU time) is in replayed graphs and has no source. For sources, pass --mapping-input "
        "with a trace that has stacks on and graphs off{}, or with a trace of graph capture{}.",
        FormatDuration(sourcing.unsourced_in_graphs), FormatShare(Share(sourcing.unsourced_in_graphs, total)),
        InBrackets(rank.advice().graphs_off), InBrackets(rank.advice().capture));
  }
  const Nanos unsourced = sourcing.sourced[static_cast<std::size_t>(timeline::Attribution::kNone)];
  if (Share(unsourced - sourcing.unsourced_without_launch, total) > kNotableUnsourced && !rank.idle.has_stacks)
    return "There are no Python stacks, so kernels have no sites. " + HowToGetStacks(rank);
  return "";
}

std::string NoteOnSteps(const RankAnalysis& rank) {
  const steps::Steps& steps = rank.steps;
  using timeline::StepSource;
  constexpr std::string_view kNoMarkers = "The trace has no step markers";
  switch (steps.source) {
    case StepSource::kMarkers:
      return steps.caveat;
    case StepSource::kFrames:
      return fmt::format("{}: steps are taken from Python frames, and their sizes are not known.", kNoMarkers);
    case StepSource::kProfilerSteps:
      return "Steps are the profiler's own (ProfilerStep), which tell neither stage nor size.";
    case StepSource::kGraphLaunches:
      return fmt::format("{}: steps are inferred from graph launches.", kNoMarkers);
    case StepSource::kRepetition:
      return fmt::format("{}: steps are inferred from the repetition of kernels.", kNoMarkers);
    case StepSource::kNone:
      break;
  }
  return fmt::format("{} and no steps could be inferred, so figures are for the whole recording. {}", kNoMarkers,
                     rank.profiler->markers);
}

std::string NoteOnUnrecordedWork(const RankAnalysis& rank) {
  const Nanos unrecorded = rank.idle.total.unrecorded;
  if (Share(unrecorded, rank.idle.extent) <= kNotableUnrecorded) return "";
  if (!rank.idle.has_calls) {
    return fmt::format("The file has no launches, so the cause of {} of long gaps (\"unrecorded\") is not known. {}",
                       FormatDuration(unrecorded), rank.profiler->launches);
  }
  return fmt::format(
      "For {} queued work sat waiting or launches have no kernels, so the GPU was doing what the file "
      "does not show. That is not counted as idle time.",
      FormatDuration(unrecorded));
}

std::string NoteOnStages(const steps::Steps& steps) {
  return steps.stages_inferred ? "Stages are inferred from the steps' graphs, attention kernels and lengths." : "";
}

std::string NoteOnWarmUp(const RankAnalysis& rank) {
  for (const steps::StageSummary& stage : rank.steps.stages) {
    const Nanos late = stage.budget.idle.late();
    if (!FindStage(rank.lateness, stage.stage)->may_be_warm_up || Share(late, stage.period) <= kNotableWarmUp) continue;
    if (!rank.steps.has_steps()) {
      return fmt::format(
          "The GPU idles for {}, most of it in a few long pauses of the host. They may be warm-up or waits for "
          "requests, so they are no finding.",
          FormatDuration(late));
    }
    return fmt::format(
        "In the first step, the only {} one, the host stalls for {}. That may be warm-up or the "
        "profiler starting, so it is no finding: capture more such steps to tell.",
        EnumName(stage.stage), FormatDuration(late));
  }
  return "";
}

std::string NoteOnUnjudged(const RankAnalysis& rank, const steps::StageSummary& stage) {
  // With neither kernels nor operators nothing is known of the step, and a warning says what the file lacks.
  if (rank.steps.on_host && stage.budget.idle.unrecorded == stage.budget.total()) return "";
  const steps::Budget unjudged = NotJudged(rank, stage);
  const Nanos matrix = steps::MatrixTime(unjudged.categories);
  const Nanos collectives = unjudged[catalog::Category::kCommunication], graphs = unjudged[catalog::Category::kGraph];
  const std::pair<Nanos, const char*> reasons[] = {
      {matrix, !rank.layers.count          ? "matrix work whose shapes or peak rates are not known"
               : rank.floor.stages.empty() ? "matrix work, whose floor needs the model's config (--model-config)"
                                           : "matrix work whose floor is not sure (explain --only floor says why)"},
      {collectives, "collectives that no other rank's trace shows"},
      {graphs, "graph replays that were recorded without their kernels"},
      {unjudged.total() - matrix - collectives - graphs - unjudged.idle.total(),
       rank.steps.on_host ? "other operators" : "kernels of no known kind"},
      {unjudged.idle.total(), rank.steps.on_host ? "Python between operators" : "gaps of no known cause"}};
  std::vector<std::string> parts;
  for (const auto& [time, reason] : reasons) {
    const double share = Share(time, stage.period);
    if (share < kLeastPartNamed) continue;
    parts.push_back(fmt::format("{} is {}", time == unjudged.total() ? "it" : FormatShare(share), reason));
  }
  return fmt::format("{} of {} was not judged{}{}.", FormatShare(Share(unjudged.total(), stage.period)),
                     DescribeStep(rank, stage.stage), parts.empty() ? "" : ": ", Join(parts, "; "));
}

std::string NoteOnCollectives(const RunAnalysis& run, const RankAnalysis& rank) {
  const Nanos time = rank.tables.TimeOf(catalog::Category::kCommunication);
  if (run.ranks || Share(time, rank.tables.own) <= kNotableCollectives) return "";
  return fmt::format(
      "Collectives take {} of GPU time. How much of that is waiting for other ranks is not known: pass "
      "the folder with every rank's trace.",
      FormatShare(Share(time, rank.tables.own)));
}

}  // namespace

steps::Budget NotJudged(const RankAnalysis& rank, const steps::StageSummary& stage) {
  using catalog::Category;
  if (rank.steps.on_host) return {.categories = stage.budget.categories, .idle = stage.budget.idle};
  const kernels::StageTables& tables = *FindStage(rank.tables.stages, stage.stage);
  const Nanos matrix = steps::MatrixTime(tables.categories);
  Nanos measured = 0;
  for (const roofline::Entry& entry : rank.roofline.entries) {
    if (entry.stage == stage.stage && entry.share_of_roof) measured += entry.total;
  }
  if (const floors::StageFloor* floor = FindStage(rank.floor.stages, stage.stage); floor != nullptr && floor->is_sure) {
    Nanos floored = 0;
    for (const floors::Part& part : floor->parts) {
      const bool exact = part.role != llm::Role::kAttention || floor->has_exact_lengths;
      if (part.strict && part.strict->time() > 0 && exact) floored += tables.roles[part.role];
    }
    measured = std::max(measured, floored);
  }
  steps::Budget unjudged;
  for (const auto& [category, name] : kNamesOf<Category>) {
    const bool opaque =
        category == Category::kOther || category == Category::kGraph || category == Category::kCommunication;
    unjudged[category] =
        Scaled(stage.budget[category], IsMatrixWork(category) ? std::max(0.0, 1 - Share(measured, matrix))
                                       : opaque               ? 1
                                                              : 0);
  }
  const bool causes_known = rank.idle.has_launches && !FindStage(rank.lateness, stage.stage)->may_be_warm_up;
  unjudged.idle = causes_known ? timeline::Idle{.unrecorded = stage.budget.idle.unrecorded} : stage.budget.idle;
  return unjudged;
}

void AddNotes(RunAnalysis& run) {
  for (const std::size_t trace : run.shown) {
    const RankAnalysis& rank = run.traces[trace].second;
    for (const steps::StageSummary& stage : rank.steps.stages) {
      const bool notable =
          Share(NotJudged(rank, stage).total(), stage.period) >= kNotableUnjudged && stage.workload_share >= 0.5;
      if (stage.period > 0 && (run.findings.empty() || notable))
        AddNote(run, {"not_judged", NoteOnUnjudged(rank, stage)});
    }
    AddNote(run, {"steps", NoteOnSteps(rank)});
    AddNote(run, {"stages", NoteOnStages(rank.steps)});
    AddNote(run, {"sources", NoteOnSources(rank)});
    AddNote(run, {"unrecorded", NoteOnUnrecordedWork(rank)});
    AddNote(run, {"warm_up", NoteOnWarmUp(rank)});
    AddNote(run, {"one_rank", NoteOnCollectives(run, rank)});
  }
}

}  // namespace stepscope::triage
