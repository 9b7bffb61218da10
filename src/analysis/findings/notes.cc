#include "analysis/findings/notes.h"

#include <fmt/core.h>

#include <algorithm>

namespace stepscope::findings {
namespace {

// The shares above which something unknown is worth a note.
constexpr double kNotableInGraphs = 0.01;     // Of GPU time.
constexpr double kNotableUnsourced = 0.5;     // Of GPU time.
constexpr double kNotableCollectives = 0.05;  // Of GPU time.
constexpr double kNotableUnrecorded = 0.05;   // Of the recording.
constexpr double kNotableWarmUp = 0.2;        // Of the first step.

std::string InBrackets(const std::string& text) { return text.empty() ? "" : fmt::format(" ({})", text); }

std::string NoteOnSources(const RankAnalysis& rank) {
  const kernels::Sourcing& sourcing = rank.tables.sourcing;
  const Nanos total = rank.tables.total;
  if (Share(sourcing.unsourced_in_graphs, total) > kNotableInGraphs) {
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

std::string NoteOnSteps(const steps::Steps& steps) {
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
  return fmt::format(
      "{} and no steps could be inferred, so figures are for the whole recording. Capture with the CPU "
      "activity on to get the engine's markers.",
      kNoMarkers);
}

std::string NoteOnUnrecordedWork(const RankAnalysis& rank) {
  const Nanos unrecorded = rank.idle.total.unrecorded;
  if (Share(unrecorded, rank.idle.extent) <= kNotableUnrecorded) return "";
  return fmt::format(
      "For {} queued work sat waiting or launches have no kernels, so the GPU was doing what the file "
      "does not show. That is not counted as idle time.",
      FormatDuration(unrecorded));
}

std::string NoteOnWarmUp(const RankAnalysis& rank) {
  for (const steps::StageIdle& stage : rank.idle.stages) {
    if (!stage.may_be_warm_up || Share(stage.per_step.host, rank.steps.steps.front().span) <= kNotableWarmUp) continue;
    return fmt::format(
        "In the first step, the only {} one, the host stalls for {}. That may be warm-up or the "
        "profiler starting, so it is no finding: capture more such steps to tell.",
        EnumName(stage.stage), FormatDuration(stage.per_step.host));
  }
  return "";
}

std::string NoteOnCollectives(const RunAnalysis& run, const RankAnalysis& rank) {
  Nanos time = 0;
  for (const kernels::StageTables& stage : rank.tables.stages) {
    time += stage.categories[static_cast<std::size_t>(catalog::Category::kCommunication)];
  }
  if (run.ranks || Share(time, rank.tables.total) <= kNotableCollectives) return "";
  return fmt::format(
      "Collectives take {} of GPU time. How much of that is waiting for other ranks is not known: pass "
      "the folder with every rank's trace.",
      FormatShare(Share(time, rank.tables.total)));
}

}  // namespace

std::string HowToGetStacks(const RankAnalysis& rank) {
  if (rank.engine != nullptr && rank.advice().stacks.empty())
    return rank.engine->name + "'s profiler does not record them.";
  return fmt::format("Capture with with_stack on{}.", InBrackets(rank.advice().stacks));
}

void AddNotes(RunAnalysis& run, std::size_t trace) {
  const RankAnalysis& rank = run.traces[trace].second;
  for (const std::string& note : {NoteOnSteps(rank.steps), NoteOnSources(rank), NoteOnUnrecordedWork(rank),
                                  NoteOnWarmUp(rank), NoteOnCollectives(run, rank)}) {
    if (!note.empty() && std::count(run.notes.begin(), run.notes.end(), note) == 0) run.notes.push_back(note);
  }
}

}  // namespace stepscope::findings
