#include <fmt/core.h>

#include <algorithm>

#include "analysis/triage/rules.h"
#include "base/core/text.h"
#include "knowledge/engines/advice.h"

namespace stepscope::triage {
namespace {

// Something that is not known gets a note if it exceeds its share. These three are shares of GPU time.
constexpr double kNotableInGraphs = 0.01, kNotableUnsourced = 0.5, kNotableCollectives = 0.05;
// These are shares of the recording, the first step and the period.
constexpr double kNotableUnrecorded = 0.05, kNotableWarmUp = 0.2, kNotableUnchecked = 0.25;
// A note names only the parts that have this share of the period.
constexpr double kMinPartNamed = 0.01;
// If this share of GPU time has a role, the report is useful without sources.
constexpr double kEnoughWithRole = 0.9;

std::string InBrackets(const std::string& text) { return text.empty() ? "" : fmt::format(" ({})", text); }

std::string NoteOnSources(const RankAnalysis& rank) {
  const kernels::SourceCoverage& sourcing = rank.tables.sourcing;
  const Nanos total = rank.tables.own;
  // A mapping trace cannot help a graph replay that has no kernels, and a warning already says what can.
  if (rank.tables.TimeOf(catalog::Category::kGraph) > 0) return "";
  if (Share(sourcing.unsourced_in_graphs, total) > kNotableInGraphs) {
    if (Share(sourcing.with_role, total) >= kEnoughWithRole) {
      return fmt::format(
          "The roles of kernels in graphs are inferred from their position in the layer. To see their Python source "
          "and shapes too, pass --mapping-input with a trace that has stacks on and graphs off{}.",
          InBrackets(rank.advice().graphs_off));
    }
    return fmt::format(
        "{} ({} of GPU time) runs in graphs, so its Python source is not known. To find it, pass --mapping-input with "
        "a trace that has stacks on and graphs off{}, or with a trace of graph capture{}.",
        FormatDuration(sourcing.unsourced_in_graphs), FormatShare(Share(sourcing.unsourced_in_graphs, total)),
        InBrackets(rank.advice().graphs_off), InBrackets(rank.advice().capture));
  }
  const Nanos unsourced = sourcing.sourced[static_cast<std::size_t>(timeline::Attribution::kNone)];
  if (Share(unsourced - sourcing.unsourced_without_launch, total) > kNotableUnsourced && !rank.idle.has_stacks)
    return "There are no Python stacks, so the kernels' source locations are not known. " + HowToGetStacks(rank);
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
      return fmt::format("{}, so steps are taken from Python frames, and their sizes are not known.", kNoMarkers);
    case StepSource::kProfilerSteps:
      return "Steps are taken from the profiler's ProfilerStep ranges, so their stages and sizes are not known.";
    case StepSource::kGraphLaunches:
      return fmt::format("{}, so steps are inferred from graph launches.", kNoMarkers);
    case StepSource::kRepetition:
      return fmt::format("{}, so steps are inferred from the forward passes in the sequence of kernels.", kNoMarkers);
    case StepSource::kStepStart:
      return "Steps begin with the kernel that --step-start names, and their sizes are not known.";
    case StepSource::kNone:
      break;
  }
  return fmt::format("{} and no steps could be inferred, so figures are for the whole recording. {}{}", kNoMarkers,
                     steps.on_host ? "" : "If one kernel begins each step, name it with --step-start. ",
                     rank.profiler->markers);
}

std::string NoteOnStartUp(const RankAnalysis& rank) {
  const timeline::StartUp& start_up = rank.steps.start_up;
  std::vector<std::string> work, sentences;
  if (start_up.weight_bytes > 0)
    work.push_back(fmt::format("copies {} of weights to the GPU", FormatBytes(start_up.weight_bytes)));
  if (start_up.captured_graphs > 0) work.push_back("captures " + FormatCount(start_up.captured_graphs, "graph"));
  if (start_up.loading > 0) {
    sentences.push_back(fmt::format("The recording begins with {} of loading, which {}. It is in no step or finding.",
                                    FormatDuration(start_up.loading), Join(work, " and ")));
  }
  if (start_up.warm_up > 0) {
    sentences.push_back(
        fmt::format("Warm-up takes {}: in the first {}, the GPU waits for code to be loaded or compiled. {}",
                    FormatDuration(start_up.warm_up),
                    start_up.warm_up_steps == 1 ? "step" : FormatCount(start_up.warm_up_steps, "step"),
                    start_up.warm_up_steps < std::ssize(rank.steps.steps)
                        ? "That wait is in no finding, and in a stage's period only if the stage has no later step."
                        : "There is no later step, so record a longer run to measure serving."));
  }
  return Join(sentences, " ");
}

std::string NoteOnUnrecordedWork(const RankAnalysis& rank) {
  const Nanos unrecorded = rank.idle.total.unrecorded;
  if (Share(unrecorded, rank.idle.extent) <= kNotableUnrecorded) return "";
  if (!rank.idle.has_calls) {
    return fmt::format("The file has no launches, so the cause of {} of long gaps (\"unrecorded\") is not known. {}",
                       FormatDuration(unrecorded), rank.profiler->launches);
  }
  return fmt::format(
      "For {}, the GPU was doing work that the trace does not show: queued kernels did not start, or launches have no "
      "kernels. That time is not counted as idle.",
      FormatDuration(unrecorded));
}

std::string NoteOnWarmUp(const RankAnalysis& rank) {
  if (rank.steps.start_up.warm_up > 0) return "";  // The note on start-up says more.
  for (const steps::StageSummary& stage : rank.steps.stages) {
    const Nanos late = stage.budget.idle.late();
    if (!FindStage(rank.lateness, stage.stage)->may_be_warm_up || Share(late, stage.period) <= kNotableWarmUp) continue;
    if (!rank.steps.has_steps()) {
      return fmt::format(
          "The GPU is idle for {}, mostly during a few long pauses on the CPU. These may be warm-up or waits for "
          "requests, so they are not reported as a finding.",
          FormatDuration(late));
    }
    return fmt::format(
        "The only {} step is the first of the recording, and the CPU stalls in it for {}. That may be warm-up or the "
        "profiler starting, so it is not reported as a finding. Capture more of these steps to find out.",
        EnumName(stage.stage), FormatDuration(late));
  }
  return "";
}

std::string NoteOnUnchecked(const RankAnalysis& rank, const steps::StageSummary& stage) {
  // Without kernels or operators nothing is known about the step, and a warning already says what the file lacks.
  if (rank.steps.on_host && stage.budget.idle.unrecorded == stage.budget.total()) return "";
  const steps::Budget unchecked = UncheckedTime(rank, stage);
  const Nanos matrix = steps::MatrixTime(unchecked.categories);
  const Nanos collectives = unchecked[catalog::Category::kCommunication], graphs = unchecked[catalog::Category::kGraph];
  const std::pair<Nanos, const char*> reasons[] = {
      {matrix, !rank.layers.count          ? "matrix work whose shapes or peak rates are not known"
               : rank.floor.config.empty() ? "matrix work, whose floor needs the model's config (--model-config)"
                                           : "matrix work whose floor is uncertain (explain --only floor says why)"},
      {collectives, "collectives that no other rank's trace shows"},
      {graphs, "graph replays that were recorded without their kernels"},
      {unchecked.total() - matrix - collectives - graphs - unchecked.idle.total(),
       rank.steps.on_host ? "other operators" : "kernels that were not recognised"},
      {unchecked.idle.total(), rank.steps.on_host ? "Python between operators" : "idle time whose cause is not known"}};
  std::vector<std::string> parts;
  for (const auto& [time, reason] : reasons) {
    const double share = Share(time, stage.period);
    if (share < kMinPartNamed) continue;
    parts.push_back(fmt::format("{} is {}", time == unchecked.total() ? "it" : FormatShare(share), reason));
  }
  return fmt::format("{} of {} could not be checked{}{}.", FormatShare(Share(unchecked.total(), stage.period)),
                     DescribeStep(rank, stage.stage), parts.empty() ? "" : ": ", Join(parts, "; "));
}

std::string NoteOnCollectives(const RankAnalysis& rank) {
  const Nanos time = rank.tables.TimeOf(catalog::Category::kCommunication);
  if (Share(time, rank.tables.own) <= kNotableCollectives) return "";
  return fmt::format(
      "Collectives take {} of GPU time. To see how much of that is waiting for other ranks, pass the folder with every "
      "rank's trace.",
      FormatShare(Share(time, rank.tables.own)));
}

}  // namespace

steps::Budget UncheckedTime(const RankAnalysis& rank, const steps::StageSummary& stage) {
  using catalog::Category;
  if (rank.steps.on_host) return {.categories = stage.budget.categories, .idle = stage.budget.idle};
  const kernels::StageTables& tables = *FindStage(rank.tables.stages, stage.stage);
  const Nanos matrix = steps::MatrixTime(tables.categories);
  Nanos measured = 0;
  for (const roofline::Entry& entry : rank.roofline.entries) {
    if (entry.stage == stage.stage && entry.share_of_roof) measured += entry.total;
  }
  if (const floors::StageFloor* floor = FindStage(rank.floor.stages, stage.stage);
      floor != nullptr && floor->is_certain) {
    Nanos floored = 0;
    for (const floors::Part& part : floor->parts) {
      const bool exact = part.role != llm::Role::kAttention || floor->has_exact_lengths;
      if (part.strict && part.strict->time() > 0 && exact) floored += tables.roles[part.role];
    }
    measured = std::max(measured, floored);
  }
  steps::Budget unchecked;
  for (const auto& [category, name] : kNamesOf<Category>) {
    const bool opaque =
        category == Category::kOther || category == Category::kGraph || category == Category::kCommunication;
    unchecked[category] =
        Scaled(stage.budget[category], IsMatrixWork(category) ? std::max(0.0, 1 - Share(measured, matrix))
                                       : opaque               ? 1
                                                              : 0);
  }
  const bool causes_known = rank.idle.has_launches && !FindStage(rank.lateness, stage.stage)->may_be_warm_up;
  unchecked.idle = causes_known ? timeline::Idle{.unrecorded = stage.budget.idle.unrecorded} : stage.budget.idle;
  return unchecked;
}

void AddNotes(RunAnalysis& run) {
  for (const std::size_t trace : run.shown) {
    const RankAnalysis& rank = run.traces[trace].second;
    const bool has_findings = std::ranges::any_of(
        run.findings, [&](const Finding& finding) { return &run.ServerOf(finding.trace) == &run.ServerOf(trace); });
    for (const steps::StageSummary& stage : rank.steps.stages) {
      const bool notable =
          Share(UncheckedTime(rank, stage).total(), stage.period) >= kNotableUnchecked && stage.workload_share >= 0.5;
      if (stage.period > 0 && (!has_findings || notable))
        run.AddNote(trace, {"not_judged", NoteOnUnchecked(rank, stage)});
    }
    run.AddNote(trace, {"start_up", NoteOnStartUp(rank)});
    run.AddNote(trace, {"steps", NoteOnSteps(rank)});
    if (rank.steps.stages_inferred)
      run.AddNote(trace, {"stages", "Stages are inferred from the steps' graphs, attention kernels and lengths."});
    run.AddNote(trace, {"sources", NoteOnSources(rank)});
    run.AddNote(trace, {"unrecorded", NoteOnUnrecordedWork(rank)});
    run.AddNote(trace, {"warm_up", NoteOnWarmUp(rank)});
    if (!run.ServerAnalysisOf(trace).ranks) run.AddNote(trace, {"one_rank", NoteOnCollectives(rank)});
  }
}

}  // namespace stepscope::triage
