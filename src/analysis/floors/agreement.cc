#include "analysis/floors/agreement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/core/text.h"

namespace stepscope::floors {

double WeightBytes(const llm::Config& config, const llm::Shard& shard) {
  constexpr double kEnoughForAllExperts = 1e6;
  double bytes = 0;
  for (const auto& [role, cost] : CostOfStep(config, shard, {.batch = 1, .tokens = kEnoughForAllExperts}, {})) {
    if (!llm::IsMixer(role)) bytes += std::max(cost.strict.bytes, cost.even.bytes);
  }
  return bytes;
}

std::string MismatchOfWeights(const llm::Config& config, const llm::Shard& shard, const deployment::Server& server) {
  // A server also loads the embedding table and perhaps a vision encoder, and may keep its weights in 32 bits.
  constexpr double kMostLoaded = 2.5, kOtherBytes = 2e9;
  constexpr double kLeastLoaded = 0.6;
  const auto logged = std::ranges::find(server.memory, "weights", &deployment::MemoryPart::part);
  if (logged == server.memory.end() || logged->bytes <= 0) return "";
  const double loaded = static_cast<double>(logged->bytes), wanted = WeightBytes(config, shard);
  // On a CPU, weights that are mapped from the file may not be counted.
  const bool too_few = !server.on_cpu && loaded < kLeastLoaded * wanted;
  if (!too_few && loaded <= kMostLoaded * wanted + kOtherBytes) return "";
  return fmt::format("it has {} of weights for each rank, and the server loaded {}", FormatBytes(std::llround(wanted)),
                     FormatBytes(logged->bytes));
}

bool IsOtherGeneration(const llm::Config& config, const std::string& architecture) {
  if (!architecture.ends_with("ForCausalLM")) return false;
  std::string type = Lower(config.type);
  std::erase(type, '_');
  const std::string name = Lower(architecture);
  const std::size_t digit = type.find_first_of("0123456789");
  return digit != std::string::npos && name.find_first_of("0123456789") == digit &&
         name.starts_with(type.substr(0, digit)) && name[digit] != type[digit];
}

bool EvenRoutingFits(const StageFloor& floor) {
  if (!floor.even || floor.even->time() > floor.step) return false;
  const Part* experts = floor.Find(llm::Role::kExperts);
  return experts == nullptr || !experts->even || experts->own == 0 || experts->even->time() <= experts->own;
}

bool HasGivenBandwidth(const std::optional<catalog::Gpu>& gpu) { return gpu && Contains(gpu->source, "--bandwidth"); }

bool SettingsGiveLayout(const deployment::ServerSettings& settings, const Parallel& parallel) {
  const int tensor = ParallelSize(settings, "tp");
  return tensor > 0 && parallel.data == 0 && (parallel.tensor == 0 || parallel.tensor == tensor) &&
         parallel.expert <= tensor * std::max(1, ParallelSize(settings, "dp"));
}

}  // namespace stepscope::floors
