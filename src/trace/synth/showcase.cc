#include "trace/synth/showcase.h"

#include <fmt/format.h>

#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::synth {
namespace {

Engine EngineNamed(const std::string& id) {
  if (const std::optional<Engine> engine = ParseEnum<Engine>(id)) return *engine;
  throw InputError(fmt::format("no engine is called '{}'; use one of {}", id, Join(EnumNames<Engine>(), ", ")));
}

}  // namespace

Showcase MakeShowcase(const ShowcaseFlags& flags) {
  Showcase showcase;
  auto& [options, planted] = showcase;
  options.seed = flags.seed;
  options.engine = EngineNamed(flags.engine);
  options.trtllm_marker = true;
  options.layers = Layers(flags.layers);
  options.steps = Steps(1, flags.steps - 1);
  options.capture_traces = true;
  options.model_config = true;
  const int ranks = flags.ranks > 0 ? flags.ranks : options.engine == Engine::kFlashrec ? 1 : 2;
  // A large run consists of replicas, each a tensor-parallel group on one host.
  options.tensor = ranks % 8 == 0 ? 8 : ranks;
  options.data = ranks / options.tensor;

  if (ranks > 1) {
    options.stragglers = {{.rank = 1, .factor = 1.15}};
    planted.emplace_back("rank 1 computes 15% slower than the rest");
  }
  if (flags.layers > 2) {
    options.slow_layers = {{.index = flags.layers * 2 / 3, .factor = 1.6}};
    planted.push_back(fmt::format("layer {} computes 60% slower than the rest", options.slow_layers[0].index));
  }
  options.run_ahead = false;
  options.host_stalls = {{.duration = 400'000}};
  planted.emplace_back("the host does not run ahead, and spends 400 us of each step in build_grammar_mask");
  options.split_add_norm = true;
  planted.emplace_back("Q norm, K norm, RoPE and KV write are not fused, nor are residual add and norm");
  if (flags.slower_percent > 0) {
    for (int step = 0; step < flags.steps; ++step) options.slow_steps.push_back({step, 1 + flags.slower_percent / 100});
    planted.push_back(fmt::format("all kernels but the collectives take {}% longer", flags.slower_percent));
  }
  return showcase;
}

}  // namespace stepscope::synth
