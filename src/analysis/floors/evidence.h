#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "analysis/floors/parallel.h"
#include "analysis/kernels/tables.h"
#include "analysis/layers/layers.h"
#include "analysis/roofline/roofline.h"
#include "analysis/steps/steps.h"
#include "knowledge/llm/cost.h"
#include "trace/runs/run.h"

// The inputs of a floor, and the functions that derive from them what the formulas need.
namespace stepscope::floors {

// What the user says about decode steps. It is used where the trace does not say.
struct Lengths {
  std::optional<std::int64_t> batch, context;
  std::optional<std::int64_t> prompt;  // A typical request's prompt, which is a lower bound on its context.
};

// Everything that is known about one trace, apart from the model's config.
struct Evidence {
  const runs::Identity& identity;
  const deployment::ServerSettings& settings;
  const engines::Engine* engine = nullptr;
  int ranks = 1;  // The server's ranks, including those whose traces are missing.
  const kernels::Result& tables;
  const steps::Steps& steps;
  const layers::Result& layers;
  const roofline::Result& roofline;
  const runs::Unprofiled* load = nullptr;  // The same load without the profiler, if it was measured.
  Lengths given;
  std::string_view settings_file = runs::kServerArgumentsFile;
  Parallel parallel;  // If it is given, it replaces the settings.
};

// Says how the model is divided among the ranks.
struct Sharding {
  llm::Shard shard;
  bool is_known = true;    // False if there are several ranks and nothing says how many.
  bool is_certain = true;  // False if the finest possible division was assumed, which gives the lowest floor.
  std::string text;        // For example "TP 4 (from server_args.json)". It is empty for one rank.
  std::string conflict;    // A sentence that says why --parallel cannot describe this trace, if it cannot.
};
Sharding FindSharding(const llm::Config& config, const Evidence& evidence);

// Returns a setting such as "tp", or 0 if the settings do not give it.
int ParallelSize(const deployment::ServerSettings& settings, std::string_view name);
// Divides the model as the settings say, apart from pipeline stages. They must give "tp".
llm::Shard ShardFromSettings(const deployment::ServerSettings& settings, const engines::Engine* engine);
// Divides the model as the user says, apart from pipeline stages. `world` is the number of ranks, or 1 if that is not
// known. `shares_experts` says whether replicas divide the experts among them if the user gave no "ep".
llm::Shard ShardFromFlag(const Parallel& parallel, int world, bool shares_experts);
// Applies the server's settings that override the checkpoint's types.
void ApplySettings(const deployment::ServerSettings& settings, llm::Config& config);

struct SizedStep {
  llm::StepSize size;
  bool has_exact_lengths = false;  // False if the lengths are lower bounds, or are not known.
  bool is_decode = false;
  bool is_from_flags = false;
  std::string text;  // The size in words, with where it came from.
};
// Returns the size of the stage's typical step. The trace counts first, then the user's flags, and then the unprofiled
// result.
SizedStep FindStepSize(const steps::StageSummary& stage, const Evidence& evidence);

// Returns a clause that says why the trace cannot be of this shard of the model, or an empty string if it can.
std::string FindMismatch(const llm::Config& config, const llm::Shard& shard, const Evidence& evidence);

}  // namespace stepscope::floors
