#include "serving/tune/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/core/text.h"
#include "knowledge/engines/server_traits.h"
#include "serving/server/launch_edit.h"
#include "serving/tune/suggestions.h"
#include "serving/workload/mix.h"

namespace stepscope::tune {
namespace {

constexpr std::size_t kMaxCandidates = 1000;

// Also looks in the config file, and matches a flag under any of its spellings.
bool Mentions(const server::Words& command, const engines::Engine& engine, const std::string& text) {
  const server::LaunchCommand parsed(command, &engine);
  std::string all = Join(command, " ") + ' ' + Join(parsed.config_flags(), " ");
  for (const server::FlagUse& use : parsed.flags())
    all += fmt::format(" {} \"{}\"", server::FlagName(server::NamesOfFlag(use.name, engine).front()), use.value());
  return Contains(all, text);
}

void RequireRealWork(const std::vector<std::string>& command, const engines::Engine& engine) {
  for (const std::string& text : engine.tuning.simulated) {
    if (Mentions(command, engine, text) || std::getenv(text.c_str()) != nullptr)
      throw InputError(fmt::format(
          "with {} the server simulates the acceptance of draft tokens, so no gain would be real. Remove it.", text));
  }
}

std::string DescribeLoad(const bench::BenchOptions& load, bool searched) {
  const workload::DatasetOptions& dataset = load.dataset;
  std::vector<std::string> parts = {dataset.path.empty() ? std::string(EnumName(dataset.Name())) + " prompts"
                                                         : dataset.path};
  if (dataset.IsRandom()) parts.push_back(workload::DescribeLengths(dataset));
  for (const int concurrency : load.concurrencies) parts.push_back(bench::Describe({concurrency}));
  for (const double rate : load.rates) parts.push_back(bench::Describe({0, rate}));
  std::erase(parts, "");
  if (searched) parts.emplace_back("at each configuration's best concurrency");
  return Join(parts, ", ");
}

void RedactChange(engines::Change& change, const secrets::Redactor& redactor) {
  change.flags = redactor.CommandLine(change.flags);
  for (auto& [name, value] : change.env) value = redactor.Field(name, value);
}

}  // namespace

Trial BuildOn(const Trial& base, Candidate candidate, const ServerSettings& settings,
              const server::Words& script_words) {
  const engines::Engine& engine = settings.engine();
  const std::string setting_names = SettingNames(candidate.change, engine);
  engines::Change& step = candidate.change;
  step = PreserveContextLength(step, settings);
  std::erase_if(step.remove, [&](const std::string& flag) { return !settings.GivenValue(flag); });
  Trial trial{.command = server::ApplyChange(base.command, engine, step, script_words),
              .change = base.change,
              .setting_names = setting_names};
  trial.change.flags = server::ApplyChange(base.change.flags, engine, {.flags = step.flags, .remove = step.remove});
  for (const auto& [name, value] : step.env) trial.change.env[name] = value;
  trial.change.remove.insert(trial.change.remove.end(), step.remove.begin(), step.remove.end());
  trial.last = std::move(candidate);
  return trial;
}

Trial Redacted(Trial trial, secrets::Redactor redactor) {
  redactor.LearnFromCommandLine(trial.command);
  trial.command = redactor.CommandLine(trial.command);
  RedactChange(trial.change, redactor);
  RedactChange(trial.last.change, redactor);
  return trial;
}

Plan MakePlan(const TuneOptions& options, bool searches_load, const server::Server& server) {
  const engines::Engine& engine = server.engine();
  const server::LaunchCommand& parsed = *server.launch_command();
  Plan plan{.objective = {options.objective, options.bench.summary_options},
            .engine = &engine,
            .command = server.redactor().CommandLine(options.command),
            .load = DescribeLoad(options.bench, searches_load),
            .budget = options.budget,
            .searches_load = searches_load,
            .profiles = options.profile && engine.server.profiler.exists,
            .allow_lossy = options.allow_lossy,
            .questions = options.evaluation ? options.evaluation->num_questions : 0,
            .warnings = options.bench.warnings};
  const std::vector<Candidate> candidates = ParseCandidates(options.vary, options.tries, engine);
  if (candidates.size() > kMaxCandidates)
    throw InputError(fmt::format("--vary and --try give {} candidates, but the maximum is {}. Give fewer.",
                                 candidates.size(), kMaxCandidates));
  if (candidates.empty() && engine.tuning.rules.empty() && !plan.profiles) {
    throw InputError(fmt::format(
        "no flags to tune are known for {}. Name them with --vary NAME=V1,V2 or --try 'FLAGS'{}.",
        engine.id.empty() ? "this command" : engine.name, engine.id.empty() ? ", or the engine with --framework" : ""));
  }
  RequireRealWork(options.command, engine);
  const auto speculates = [&](const std::vector<std::string>& command) {
    return std::ranges::any_of(engine.tuning.speculative,
                               [&](const std::string& text) { return Mentions(command, engine, text); });
  };
  bool any_speculates = speculates(options.command);
  for (const Candidate& candidate : candidates) {
    const Trial trial = BuildOn({options.command}, candidate, {engine, options.command});
    RequireRealWork(trial.command, engine);
    any_speculates |= speculates(trial.command);
    if (trial.command != options.command) plan.trials.push_back(Redacted(trial, server.redactor()));
  }
  if (!candidates.empty() && plan.trials.empty())
    throw InputError("the launch command already has every value that --vary and --try give. Give other values.");
  if (any_speculates && (options.bench.dataset.IsGenerated() || options.bench.dataset.IsReplay())) {
    plan.warnings.push_back({"random_drafts",
                             "the acceptance of draft tokens on random prompts does not predict that on real traffic. "
                             "Give real prompts with --dataset-path."});
  }
  if (!parsed.config_problem().empty())
    plan.warnings.push_back(
        {"config_not_read", parsed.config_problem() + " The flags in it will not be removed or scaled."});
  if (options.connection.url.empty() && parsed.Url().empty())
    plan.warnings.push_back({"no_address", parsed.ExplainMissingUrl()});
  if (!options.evaluation)
    plan.warnings.push_back(
        {"accuracy_not_checked", "accuracy is not checked, so a faster configuration may give worse answers."});
  return plan;
}

}  // namespace stepscope::tune
