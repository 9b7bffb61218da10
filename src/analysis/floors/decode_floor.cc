#include "analysis/floors/decode_floor.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/floors/agreement.h"
#include "analysis/floors/floor.h"
#include "base/core/text.h"

namespace stepscope::floors {

std::string AddDecodeFloors(llm::Config config, const deployment::Server& server, const Parallel& parallel,
                            const std::optional<catalog::Gpu>& gpu, std::vector<rules::StepRow>& rows) {
  const deployment::ServerSettings& settings = server.settings;
  const auto not_known = [](const std::string& reason) { return "The decode step's floor is not known, " + reason; };
  if (!parallel.is_given() && ParallelSize(settings, "tp") == 0)
    return not_known(
        "because nothing says how many ranks share the model. Pass a log that has the server's start, or --parallel.");
  if ((parallel.pipeline > 0 ? parallel.pipeline : ParallelSize(settings, "pp")) > 1)
    return not_known("because a step passes through several pipeline stages.");
  ApplySettings(settings, config);
  const llm::Shard shard = SettingsGiveLayout(settings, parallel)
                               ? ShardFromSettings(settings, server.engine)
                               : ShardFromFlag(parallel, /*world=*/1, /*shares_experts=*/true);
  llm::Format cache =
      llm::FormatNamed(settings.Setting("kv_cache_type")).value_or(config.quantization.cache().value_or(config.plain));
  // llama.cpp has one type for the keys and another for the values. The narrower one cannot give too high a floor.
  for (const char* half : {"key_cache_type", "value_cache_type"}) {
    if (const auto type = llm::FormatNamed(settings.Setting(half)); type && type->bytes < cache.bytes) cache = *type;
  }

  std::vector<rules::StepRow> filled = rows;
  bool lacks_context = false;
  for (rules::StepRow& row : filled) {
    const auto batch = static_cast<double>(row.batch);
    llm::StepSize size{batch, batch};
    if (row.context) size.decodes = llm::Requests::Uniform(batch, 1, *row.context);
    llm::Demand demand;
    for (const auto& [role, cost] : CostOfStep(config, shard, size, cache)) {
      lacks_context |= cost.unknown == llm::Unknown::kLengths;
      if (cost.unknown != llm::Unknown::kNothing && cost.unknown != llm::Unknown::kLengths) {
        return not_known(fmt::format("because the formulas do not cover the {} of {}.",
                                     cost.unknown == llm::Unknown::kQuantization ? "quantisation" : "architecture",
                                     config.path));
      }
      demand += cost.strict;
    }
    const Bound bound = BoundOf(demand, /*has_tokens=*/true, gpu);
    row.bytes = bound.bytes;
    row.floor = bound.time();
    if (row.floor > row.step) {
      return not_known(fmt::format(
          "because a step of {} would take at least {} on {} at batch {}, and took {}. Check --model-config and {}.",
          config.path, FormatDuration(*row.floor), gpu->name, row.batch, FormatDuration(row.step),
          HasGivenBandwidth(gpu) ? "--bandwidth" : "--gpu"));
    }
  }
  if (const std::string mismatch = MismatchOfWeights(config, shard, server); !mismatch.empty()) {
    return not_known(fmt::format("because {} does not fit the server: {}. Check --model-config{}.", config.path,
                                 mismatch, parallel.is_given() ? " and --parallel" : ""));
  }
  rows = std::move(filled);
  if (!gpu && !server.on_cpu) {
    return server.gpu.empty()
               ? not_known("because the GPU is not. Name it with --gpu, such as --gpu \"H100 SXM\".")
               : not_known(fmt::format(
                     "because the peak rates of {} are not. Pass --bandwidth, or add it with --catalog.", server.gpu));
  }
  if (const auto key = std::ranges::find_if(config.unread, [](const auto& each) { return each.roles.empty(); });
      key != config.unread.end())
    return fmt::format("The decode step's floor may be too high, because the config's {} is not understood.",
                       Printable(key->name));
  if (lacks_context)
    return "The decode step's floor leaves out the KV cache, because the requests' lengths are not known.";
  if (config.experts > 0 && gpu && rows.back().batch > 1)
    return "The decode step's floor reads only the experts that one token needs. A larger batch really reads more.";
  return "";
}

}  // namespace stepscope::floors
