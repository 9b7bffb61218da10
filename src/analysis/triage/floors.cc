#include "analysis/triage/floors.h"

#include <fmt/core.h>

#include <set>

#include "base/core/error.h"

namespace stepscope::triage {
namespace {

int CountRanks(const RunAnalysis& run) {
  std::set<int> ranks(run.missing_ranks.begin(), run.missing_ranks.end());
  for (const auto& [identity, rank] : run.traces) ranks.insert(identity.rank);
  return static_cast<int>(ranks.size());
}

}  // namespace

std::optional<llm::Config> ChooseConfig(RunAnalysis& run, const Options& options) {
  if (options.model || !run.model_config) return options.model;
  try {
    return llm::ParseConfig(*run.model_config);
  } catch (const InputError& error) {
    run.warnings.push_back({"unreadable_config", error.what()});
    return std::nullopt;
  }
}

void AddFloor(RunAnalysis& run, std::size_t trace, const std::optional<llm::Config>& config, const Options& options,
              const runs::Unprofiled* load) {
  auto& [identity, rank] = run.traces[trace];
  if (!config) {
    const std::string& model = run.server_arguments.model;
    rank.floor.reason = fmt::format(
        "The floor of a step needs the model's config.json{}: pass --model-config.",
        model.empty() ? "" : fmt::format(", and {} is neither on disk nor in the Hugging Face cache", model));
    return;
  }
  floors::Lengths given{options.batch, options.context};
  if (options.workload) given.prompt = options.workload->input_tokens;
  rank.floor = floors::FindFloors(*config, {identity, run.server_arguments, rank.engine, CountRanks(run), rank.tables,
                                            rank.steps, rank.layers, rank.roofline, load, given});
  // Every rank would say the same.
  if (rank.floor.is_misfit) WarnOnce(run.warnings, Damage("config_mismatch", rank.floor.reason));
  for (const floors::StageFloor& floor : rank.floor.stages) {
    if (!floor.doubt.empty()) WarnOnce(run.warnings, {"lengths_mismatch", floor.doubt});
  }
}

}  // namespace stepscope::triage
