#include "analysis/triage/run_analysis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "analysis/triage/rules.h"
#include "base/core/error.h"
#include "base/core/version.h"
#include "knowledge/engines/setup_traits.h"
#include "trace/runs/step_time.h"

namespace stepscope::triage {
namespace {

void ChooseShown(RunAnalysis& run, std::optional<int> wanted) {
  const auto rank_of = [&](std::size_t trace) { return run.traces[trace].first.rank; };
  for (ServerAnalysis& server : run.by_server) {
    const bool has_wanted = wanted && std::ranges::count(server.traces, *wanted, rank_of) > 0;
    const int rank = has_wanted ? *wanted : rank_of(server.traces.front());
    std::ranges::copy_if(server.traces, std::back_inserter(server.shown), [&](auto i) { return rank_of(i) == rank; });
    std::ranges::copy(server.shown, std::back_inserter(run.shown));
  }
  if (wanted && std::ranges::count(run.shown, *wanted, rank_of) == 0) {
    throw InputError(fmt::format("there is no trace of rank {}. The lowest is {} and the highest {}.", *wanted,
                                 run.traces.front().first.rank, run.traces.back().first.rank));
  }
}

// Splits each budget's communication into transfer and waiting. Only typical steps are used, because the first
// collective of a recording waits for every rank's profiler to start.
void SplitCommunication(const ranks::TraceSteps& compared, steps::Steps& steps) {
  for (steps::StageSummary& stage : steps.stages) {
    ranks::Times times;
    for (const model::Row row : stage.typical) times += compared.steps[row].times;
    Nanos& communication = stage.budget[catalog::Category::kCommunication];
    const Nanos matched = Scaled(communication, Share(times.transfer + times.wait, times.collective()));
    stage.budget.wait = Scaled(matched, Share(times.wait, times.transfer + times.wait));
    stage.budget.transfer = matched - stage.budget.wait;
    communication -= matched;
  }
}

// Analyses one server: compares its ranks, and then finds the floors and findings of each of its loads.
class ServerAnalyser {
 public:
  ServerAnalyser(RunAnalysis& run, std::size_t index, const Options& options)
      : run_(run), index_(index), options_(options), server_(run.servers[index]), result_(run.by_server[index]) {}

  void Analyse() {
    ranks::Traces digests;
    std::set<int> ranks(server_.missing_ranks.begin(), server_.missing_ranks.end());
    for (const std::size_t trace : result_.traces) {
      digests.emplace_back(run_.traces[trace].first, &run_.traces[trace].second.digest);
      ranks.insert(run_.traces[trace].first.rank);
    }
    rank_count_ = static_cast<int>(ranks.size());
    result_.ranks = ranks::Compare(digests, server_.missing_ranks);
    for (std::size_t i = 0; result_.ranks && i < digests.size(); ++i) {
      RankAnalysis& rank = run_.traces[result_.traces[i]].second;
      SplitCommunication(result_.ranks->traces[i], rank.steps);
      if (IsShown(result_.traces[i])) std::ranges::copy(result_.ranks->decisions, std::back_inserter(rank.decisions));
    }
    ChooseConfig();
    std::map<std::string, std::vector<std::size_t>> by_load;
    for (const std::size_t trace : result_.traces) by_load[run_.LoadOf(trace)].push_back(trace);
    for (const auto& [load, traces] : by_load) AnalyseLoad(load, traces);
    for (Warning& warning : warnings_) {
      warning.message.insert(0, run_.MessagePrefix(index_));
      run_.warnings.push_back(std::move(warning));
    }
  }

 private:
  bool IsShown(std::size_t trace) const { return std::ranges::count(result_.shown, trace) > 0; }

  void ChooseConfig() {
    if (!server_.model_config || (options_.model && run_.HasOneModel())) {
      config_ = options_.model;
      return;
    }
    try {
      config_ = llm::ParseConfig(*server_.model_config);
    } catch (const InputError& error) {
      warnings_.push_back({"unreadable_config", error.what()});
    }
  }

  void AnalyseLoad(const std::string& load, const std::vector<std::size_t>& traces) {
    const bool uses_benchmark = !options_.benchmark.empty() && run_.HasOneModel();
    if (!options_.benchmark.empty() && !uses_benchmark) {
      run_.AddNote(traces[0], {"unprofiled_mismatch",
                               "--benchmark was not used, because the servers run different models. Pass one "
                               "server's folder to use it."});
    }
    std::optional<runs::Unprofiled> unprofiled;
    if (uses_benchmark || server_.unprofiled.contains(load)) {
      unprofiled = AddUnprofiledTimes(traces, uses_benchmark ? options_.benchmark : server_.unprofiled.at(load));
      const auto count = [](double tokens) { return std::max<std::int64_t>(1, std::llround(tokens)); };
      result_.typical_request = {uses_benchmark ? TypicalRequestSource::kBenchmark : TypicalRequestSource::kProfile,
                                 count(unprofiled->input_tokens), count(unprofiled->output_tokens)};
    }
    // A client measures the whole deployment. Its requests may be spread over several servers, and its split between
    // prefill and decode does not apply to a server that runs only one of them.
    if (uses_benchmark && run_.servers.size() > 1) {
      if (unprofiled->batch > 1) unprofiled->batch.reset();
      if (server_.role != deployment::ServerRole::kUnified) unprofiled->prefill_share.reset();
    }
    result_.typical_request = options_.typical_request.value_or(result_.typical_request);
    for (const std::size_t trace : traces) AddFloor(trace, unprofiled ? &*unprofiled : nullptr);
    if (options_.step_time) AddGivenTime(traces, *options_.step_time);
    AddLoggedTimes(traces);
    ApplyRulesAndWeigh(traces, unprofiled ? &*unprofiled : nullptr);
  }

  // Steps of unknown stage stand for the decode steps if there are none, since most of a server's steps decode.
  timeline::Stage DecodeStage(const std::vector<std::size_t>& traces) const {
    const bool has_decode = std::ranges::any_of(traces, [&](std::size_t trace) {
      return FindStage(run_.traces[trace].second.steps.stages, timeline::Stage::kDecode) != nullptr;
    });
    return has_decode ? timeline::Stage::kDecode : timeline::Stage::kOther;
  }

  void AddGivenTime(const std::vector<std::size_t>& traces, Nanos time) {
    const auto leave_unused = [&](const std::string& why) {
      run_.AddNote(traces[0], {"unprofiled_mismatch", fmt::format("--step-time was not used, because {}.", why)});
    };
    if (!run_.HasOneModel()) return leave_unused("the servers run different models. Pass one server's folder");
    if (traces.size() < result_.traces.size()) return leave_unused("there are several loads. Pass one load's folder");
    const timeline::Stage decode = DecodeStage(traces);
    bool has_steps = false;
    for (const std::size_t trace : traces) {
      steps::Steps& steps = run_.traces[trace].second.steps;
      for (steps::StageSummary& stage : steps.stages) {
        if (stage.stage != decode || !steps.has_steps()) continue;
        has_steps = true;
        if (runs::IsBelievableStepTime(time, stage.period, stage.budget.compute())) {
          stage.unprofiled = time;
        } else if (IsShown(trace)) {
          leave_unused(fmt::format("{} does not fit steps that take {} in the trace and compute for {}",
                                   FormatDuration(time), FormatDuration(stage.period),
                                   FormatDuration(stage.budget.compute())));
        }
      }
    }
    if (!has_steps) leave_unused("no decode steps were found");
  }

  // Returns the result that the times were taken from.
  const runs::Unprofiled& AddUnprofiledTimes(const std::vector<std::size_t>& traces,
                                             const std::vector<runs::Unprofiled>& results) {
    std::optional<std::int64_t> batch;
    for (const std::size_t trace : traces) {
      const auto* decode = FindStage(run_.traces[trace].second.steps.stages, timeline::Stage::kDecode);
      if (decode != nullptr && IsShown(trace)) batch = decode->batch;
    }
    const runs::Unprofiled& nearest = NearestLoad(results, batch);
    const timeline::Stage decode_stage = DecodeStage(traces);
    bool has_time = false;
    for (const std::size_t trace : traces) {
      steps::Steps& steps = run_.traces[trace].second.steps;
      for (steps::StageSummary& stage : steps.stages) {
        const UnprofiledStep step =
            steps.has_steps() ? UnprofiledStepOf(nearest, stage, decode_stage) : UnprofiledStep{};
        stage.unprofiled = step.time;
        has_time |= step.time || !step.mismatch.empty();
        if (step.time && stage.stage == timeline::Stage::kOther) {
          run_.AddNote(
              trace, {"stages",
                      "The steps' stage is not known, so they are taken to be the unprofiled result's decode steps."});
        }
        if (step.mismatch.empty() || !IsShown(trace)) continue;
        run_.AddNote(trace, {"unprofiled_mismatch",
                             fmt::format("The unprofiled result does not match the {} steps: {}. The profiler's "
                                         "overhead on these steps is therefore not known.",
                                         EnumName(stage.stage), step.mismatch)});
      }
    }
    if (!has_time && &results == &options_.benchmark) {
      run_.AddNote(traces[0], {"unprofiled_mismatch",
                               "--benchmark gives no time for the kind of steps that the trace has, so only its "
                               "requests' lengths were used."});
    }
    return nearest;
  }

  // The log serves the steps that no measurement of their own load has matched.
  void AddLoggedTimes(const std::vector<std::size_t>& traces) {
    for (const std::size_t trace : traces) {
      steps::Steps& steps = run_.traces[trace].second.steps;
      for (steps::StageSummary& stage : steps.stages) {
        if (stage.unprofiled || !steps.has_steps()) continue;
        const UnprofiledStep step = LoggedStepOf(server_, stage);
        stage.unprofiled = step.time;
        if (!IsShown(trace)) continue;
        if (step.time) {
          run_.AddNote(trace,
                       {"unprofiled_from_log",
                        fmt::format("The decode step's time without the profiler, {} at batch {}, comes from {}.",
                                    FormatDuration(*step.time), *stage.batch, server_.log)});
        } else if (!step.mismatch.empty()) {
          run_.AddNote(trace, {"unprofiled_mismatch",
                               fmt::format("{} does not give the decode steps' time without the profiler: {}.",
                                           server_.log, step.mismatch)});
        }
      }
    }
  }

  void AddFloor(std::size_t trace, const runs::Unprofiled* unprofiled) {
    auto& [identity, rank] = run_.traces[trace];
    if (!config_) {
      rank.floor.reason = fmt::format(
          "The floor of a step needs the model's config.json{}. Pass it with --model-config.",
          server_.model.empty() ? "" : ", and " + server_.model + " is neither on disk nor in the Hugging Face cache");
      return;
    }
    floors::Lengths given{options_.batch, options_.context};
    if (options_.typical_request) given.prompt = options_.typical_request->input_tokens;
    rank.floor = floors::FindFloors(
        *config_, {identity, server_.settings, rank.engine, rank_count_, rank.tables, rank.steps, rank.layers,
                   rank.roofline, unprofiled, given, server_.settings_file, options_.parallel});
    // Every rank would give the same warnings.
    if (rank.floor.is_mismatch) WarnOnce(warnings_, Damage("config_mismatch", rank.floor.reason));
    for (const floors::StageFloor& floor : rank.floor.stages) {
      if (!floor.lengths_mismatch.empty()) WarnOnce(warnings_, {"lengths_mismatch", floor.lengths_mismatch});
    }
  }

  void ApplyRulesAndWeigh(const std::vector<std::size_t>& traces, const runs::Unprofiled* unprofiled) {
    std::vector<TimedStage> stages;
    for (const std::size_t trace : traces) {
      if (!IsShown(trace)) continue;
      for (steps::StageSummary& stage : run_.traces[trace].second.steps.stages)
        stages.push_back({&stage, ApplyRules(run_, trace, stage), trace});
    }
    const std::vector<double> shares = SharesOfWorkload(stages, result_.typical_request, unprofiled);
    for (std::size_t i = 0; i < stages.size(); ++i) {
      stages[i].summary->workload_share = shares[i];
      for (Finding& finding : run_.findings) {
        if (finding.trace == stages[i].trace && finding.stage == stages[i].summary->stage)
          finding.gain = shares[i] * Share(finding.saving, stages[i].period);
      }
    }
  }

  RunAnalysis& run_;
  const std::size_t index_;
  const Options& options_;
  const runs::Server& server_;
  ServerAnalysis& result_;
  int rank_count_ = 0;  // It includes the ranks whose traces are missing.
  std::optional<llm::Config> config_;
  Warnings warnings_;
};

// Advice is written with the flags of the engine's current release. An older server would refuse some of them, so each
// is replaced by its former name, or the change is withdrawn.
void AdaptToRelease(const engines::Engine& engine, const std::string& release, Finding& finding) {
  const engines::Change advised = finding.change;
  for (const auto* known : {&engine.flags.flags, &engine.flags.variables}) {
    for (const auto& [name, flag] : *known) {
      const auto names_it = [&name = name](const std::string& word) {
        return word == name || word.starts_with(name + "=");
      };
      const bool is_advised = std::ranges::any_of(advised.flags, names_it) || advised.env.contains(name);
      if (!is_advised || !IsOlder(release, flag.since)) continue;
      if (flag.formerly.empty()) {
        finding.action +=
            fmt::format(" {} needs {} {} or later, and this is {}.", name, engine.name, flag.since, release);
        finding.change = {};
      } else {
        std::ranges::replace(finding.change.flags, name, flag.formerly);
        finding.action += fmt::format(" This is {} {}, so use {}.", engine.name, release, flag.formerly);
      }
    }
  }
}

void SortByGain(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, std::greater(), [](const Finding& finding) {
    return std::tuple(!finding.trade_off, finding.gain, finding.saving);
  });
}

// A change that helps several stages of one server and load is listed once, under the stage where it gains most.
void MergeAcrossStages(RunAnalysis& run) {
  SortByGain(run.findings);
  std::vector<Finding> kept;
  for (Finding& finding : run.findings) {
    const auto same = std::ranges::find_if(kept, [&](const Finding& other) {
      return other.kind == finding.kind && other.subject == finding.subject && other.stage != finding.stage &&
             other.trade_off == finding.trade_off && run.TitleSuffix(other.trace) == run.TitleSuffix(finding.trace) &&
             (other.action == finding.action || other.kind == Kind::kLayer);
    });
    if (same == kept.end()) {
      kept.push_back(std::move(finding));
    } else if (finding.saving == 0) {
      same->evidence +=
          fmt::format(" This also applies to {}.", DescribeStep(run.traces[finding.trace].second, finding.stage));
    } else {
      same->gain += finding.gain;
      same->evidence += fmt::format(" The same change saves up to {} in {}.", FormatDuration(finding.saving),
                                    DescribeStep(run.traces[finding.trace].second, finding.stage));
    }
  }
  SortByGain(run.findings = std::move(kept));
}

}  // namespace

const ranks::TraceSteps* RunAnalysis::RankStepsOf(std::size_t trace) const {
  const ServerAnalysis& server = ServerAnalysisOf(trace);
  if (!server.ranks) return nullptr;
  return &server.ranks->traces[std::ranges::lower_bound(server.traces, trace) - server.traces.begin()];
}

std::string RunAnalysis::TitleSuffix(std::size_t trace) const {
  return (LoadOf(trace).empty() ? "" : " at " + LoadOf(trace)) +
         (servers.size() > 1 ? " on server " + ServerOf(trace).name : "");
}

bool RunAnalysis::HasOneModel() const {
  return std::ranges::find_first_of(servers, servers, std::not_fn(deployment::ServeSameModel)) == servers.end();
}

void RunAnalysis::AddNote(std::size_t trace, Note note) {
  if (note.text.empty()) return;
  note.text.insert(0, MessagePrefix(traces[trace].first.server));
  if (std::ranges::count(notes, note.text, &Note::text) == 0) notes.push_back(std::move(note));
}

RunAnalysis AnalyseRun(runs::Run<RankAnalysis> run, const Options& options) {
  RunAnalysis result{std::move(run)};
  result.by_server.resize(result.servers.size());
  for (std::size_t trace = 0; trace < result.traces.size(); ++trace)
    result.by_server[result.traces[trace].first.server].traces.push_back(trace);
  ChooseShown(result, options.rank);
  CompleteSetups(result);
  for (std::size_t server = 0; server < result.servers.size(); ++server)
    ServerAnalyser(result, server, options).Analyse();
  MergeAcrossStages(result);
  for (Finding& finding : result.findings) {
    finding.title += result.TitleSuffix(finding.trace);
    if (const engines::Engine* engine = result.traces[finding.trace].second.engine)
      AdaptToRelease(*engine, result.ServerOf(finding.trace).settings.Value("version"), finding);
  }
  AddNotes(result);
  return result;
}

}  // namespace stepscope::triage
