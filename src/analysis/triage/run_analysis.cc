#include "analysis/triage/run_analysis.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analysis/triage/floors.h"
#include "analysis/triage/notes.h"
#include "analysis/triage/rules.h"
#include "base/core/error.h"
#include "base/core/version.h"
#include "trace/runs/sweep.h"

namespace stepscope::triage {
namespace {

void ChooseShown(RunAnalysis& run, std::optional<int> rank) {
  const int lowest = run.traces.front().first.rank;
  for (std::size_t i = 0; i < run.traces.size(); ++i) {
    if (run.traces[i].first.rank == rank.value_or(lowest)) run.shown.push_back(i);
  }
  if (run.shown.empty()) {
    throw InputError(fmt::format("there is no trace of rank {}. The lowest is {} and the highest {}.", *rank, lowest,
                                 run.traces.back().first.rank));
  }
}

// By the typical steps alone: the first collective of a recording waits for every rank's profiler to start.
void SplitCommunication(RunAnalysis& run) {
  for (std::size_t trace = 0; trace < run.traces.size() && run.ranks; ++trace) {
    for (steps::StageSummary& stage : run.traces[trace].second.steps.stages) {
      Nanos transfer = 0, wait = 0, all = 0;
      for (const model::Row row : stage.typical) {
        const ranks::TraceSteps::Step& step = run.ranks->traces[trace].steps[row];
        transfer += step.times.transfer;
        wait += step.times.wait;
        all += step.times.collective();
      }
      Nanos& communication = stage.budget[catalog::Category::kCommunication];
      const Nanos matched = Scaled(communication, Share(transfer + wait, all));
      stage.budget.wait = Scaled(matched, Share(wait, transfer + wait));
      stage.budget.transfer = matched - stage.budget.wait;
      communication -= matched;
    }
  }
}

// Returns the load that it took the figures from, or null.
const runs::Unprofiled* AddUnprofiledTimes(RunAnalysis& run, const std::string& point,
                                           const std::vector<runs::Unprofiled>& loads) {
  if (loads.empty()) return nullptr;
  std::optional<std::int64_t> batch;
  for (const std::size_t trace : run.shown) {
    if (run.LoadOf(trace) != point) continue;
    if (const auto* decode = FindStage(run.traces[trace].second.steps.stages, timeline::Stage::kDecode))
      batch = decode->batch;
  }
  const runs::Unprofiled& load = NearestLoad(loads, batch);
  for (std::size_t trace = 0; trace < run.traces.size(); ++trace) {
    if (run.LoadOf(trace) != point) continue;
    RankAnalysis& rank = run.traces[trace].second;
    for (steps::StageSummary& stage : rank.steps.stages) {
      const UnprofiledStep step = rank.steps.has_steps() ? UnprofiledStepOf(load, stage) : UnprofiledStep{};
      stage.unprofiled = step.time;
      if (step.mismatch.empty() || std::ranges::count(run.shown, trace) == 0) continue;
      AddNote(run, {"unprofiled_mismatch", fmt::format("The unprofiled result is not of the same load as the {} steps: "
                                                       "{}. What the profiler adds to them is not known.",
                                                       EnumName(stage.stage), step.mismatch)});
    }
  }
  return &load;
}

void ApplyRulesAndWeigh(RunAnalysis& run, const std::string& point, const runs::Unprofiled* load) {
  std::vector<TimedStage> stages;
  std::vector<std::pair<std::size_t, steps::StageSummary*>> owners;
  for (const std::size_t trace : run.shown) {
    if (run.LoadOf(trace) != point) continue;
    const std::vector<Nanos> periods = ApplyRules(run, trace);
    for (std::size_t i = 0; steps::StageSummary & stage : run.traces[trace].second.steps.stages) {
      stages.push_back({&stage, periods[i++]});
      owners.emplace_back(trace, &stage);
    }
  }
  const std::vector<double> shares = SharesOfWorkload(stages, run.workload, load);
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const auto [trace, stage] = owners[i];
    stage->workload_share = shares[i];
    for (Finding& finding : run.findings) {
      if (finding.trace == trace && finding.stage == stage->stage)
        finding.gain = shares[i] * Share(finding.saving, stages[i].period);
    }
  }
}

// Advice is in the flags of the engine's current release. An older server would refuse to start with some.
void FitToRelease(const engines::Engine& engine, const std::string& release, Finding& finding) {
  std::vector<std::pair<std::string, const engines::Flag*>> lacking;
  for (const auto* known : {&engine.flags.flags, &engine.flags.variables}) {
    for (const auto& [name, flag] : *known) {
      const auto is_it = [&, &name = name](const std::string& word) {
        return word == name || word.starts_with(name + "=");
      };
      const bool used = std::ranges::any_of(finding.change.flags, is_it) || finding.change.env.contains(name);
      if (used && IsOlder(release, flag.since)) lacking.emplace_back(name, &flag);
    }
  }
  for (const auto& [name, flag] : lacking) {
    if (flag->formerly.empty()) {
      finding.action +=
          fmt::format(" {} needs {} {} or later, and this is {}.", name, engine.name, flag->since, release);
      finding.change = {};
    } else {
      std::ranges::replace(finding.change.flags, name, flag->formerly);
      finding.action += fmt::format(" This is {} {}, so use {}.", engine.name, release, flag->formerly);
    }
  }
}

void SortByGain(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, std::greater(),
                           [](const Finding& finding) { return std::pair(finding.gain, finding.saving); });
}

// What one change would mend in several stages is said once, for the stage in which it gains most.
void FoldRepeats(RunAnalysis& run) {
  SortByGain(run.findings);
  std::vector<Finding> kept;
  for (Finding& finding : run.findings) {
    const auto twin = std::ranges::find_if(kept, [&](const Finding& other) {
      return other.kind == finding.kind && other.subject == finding.subject && other.stage != finding.stage &&
             run.LoadOf(other.trace) == run.LoadOf(finding.trace) &&
             (other.action == finding.action || other.kind == Kind::kLayer);
    });
    if (twin == kept.end()) {
      kept.push_back(std::move(finding));
    } else {
      twin->gain += finding.gain;
      twin->evidence += fmt::format(" In {} too: {}.", DescribeStep(run.traces[finding.trace].second, finding.stage),
                                    FormatDuration(finding.saving));
    }
  }
  SortByGain(run.findings = std::move(kept));
}

}  // namespace

std::string RunAnalysis::LoadOf(std::size_t trace) const {
  const std::string own = runs::LoadOf(traces[trace].first.path);
  const auto differs = [&](const auto& other) { return runs::LoadOf(other.first.path) != own; };
  return !own.empty() && std::ranges::any_of(traces, differs) ? own : "";
}

void AddNote(RunAnalysis& run, Note note) {
  if (!note.text.empty() && std::ranges::count(run.notes, note.text, &Note::text) == 0)
    run.notes.push_back(std::move(note));
}

RunAnalysis Conclude(runs::Run<RankAnalysis> run, const Options& options) {
  RunAnalysis result{std::move(run)};
  ChooseShown(result, options.rank);
  ranks::Traces digests;
  for (const auto& [identity, analysis] : result.traces) digests.emplace_back(identity, &analysis.digest);
  result.ranks = ranks::Compare(digests, result.missing_ranks);
  SplitCommunication(result);
  SettleSetups(result);

  const std::optional<llm::Config> config = ChooseConfig(result, options);
  const bool given = !options.benchmark.empty();
  std::set<std::string> points;
  for (const std::size_t trace : result.shown) points.insert(result.LoadOf(trace));
  for (const std::string& point : points) {
    const runs::Unprofiled* load = AddUnprofiledTimes(result, point, given ? options.benchmark : result.unprofiled);
    if (load != nullptr) {
      const auto count = [](double tokens) { return std::max<std::int64_t>(1, std::llround(tokens)); };
      result.workload = {given ? WorkloadSource::kBenchmark : WorkloadSource::kProfile, count(load->input_tokens),
                         count(load->output_tokens)};
    }
    result.workload = options.workload.value_or(result.workload);
    for (std::size_t trace = 0; trace < result.traces.size(); ++trace) {
      if (result.LoadOf(trace) == point) AddFloor(result, trace, config, options, load);
    }
    ApplyRulesAndWeigh(result, point, load);
  }
  FoldRepeats(result);
  for (Finding& finding : result.findings) {
    if (const std::string point = result.LoadOf(finding.trace); !point.empty()) finding.title += " at " + point;
    if (const engines::Engine* engine = result.traces[finding.trace].second.engine)
      FitToRelease(*engine, result.server_arguments.Value("version"), finding);
  }
  AddNotes(result);
  return result;
}

}  // namespace stepscope::triage
