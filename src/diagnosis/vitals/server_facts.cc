#include "diagnosis/vitals/server_facts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "diagnosis/vitals/vitals.h"
#include "knowledge/engines/series_reader.h"

namespace stepscope::vitals {
namespace {

using engines::SeriesReader, engines::Vital;

// Returns a gauge of one scheduler, with its parts added up, in the given unit. A gauge that was never set is 0.
std::optional<std::int64_t> FactOf(const SeriesReader& reader, const engines::MetricsTraits& traits, Vital vital,
                                   double unit = 1) {
  constexpr double kLargest = 1e16;
  std::map<std::string_view, engines::SeriesList> by_scheduler;
  for (const metrics::Series* series : reader.Of(vital))
    by_scheduler[metrics::TagValue(series->latest.tags, traits.engine_label)].push_back(series);
  if (by_scheduler.empty()) return std::nullopt;
  const double value = reader.Sum(by_scheduler.begin()->second).value_or(0) * unit;
  return value > 0 && value < kLargest ? std::optional<std::int64_t>(std::llround(value)) : std::nullopt;
}

// Writes a label's value, which is in Python's spelling, as a setting's.
std::string SettingFromLabel(const std::string& value) {
  return value == "None" ? "null" : value == "True" || value == "False" ? Lower(value) : Printable(value);
}

void AddCacheSettings(const metrics::Tags& labels, const engines::MetricsTraits& traits, deployment::Server& server) {
  for (const auto& [key, value] : labels) {
    if (key != traits.engine_label && !key.starts_with('_'))
      server.settings.values.try_emplace(key, SettingFromLabel(value));
  }
  const auto number = [&](const char* key) -> std::int64_t {
    return ParseNumber<int>(metrics::TagValue(labels, key)).value_or(0);
  };
  // The blocks are those of all schedulers, and a model with recurrent layers keeps their state in them too.
  const bool blocks_hold_tokens = server.limits.schedulers == 1 && number("mamba_block_size") == 0;
  std::int64_t tokens = number("kv_cache_size_tokens");
  if (tokens == 0 && blocks_hold_tokens) tokens = number("num_gpu_blocks") * number("block_size");
  if (tokens > 0 && !server.limits.kv_tokens) server.limits.kv_tokens = tokens;
}

deployment::Startup StartupFromSeries(const SeriesReader& reader, const engines::MetricsTraits& traits) {
  using enum Vital;
  deployment::Startup startup{.total = FactOf(reader, traits, kStartupSeconds, kSecond)};
  Nanos rest = startup.total.value_or(0);
  for (const auto& [vital, part] :
       {std::pair(kWeightsSeconds, "weights"), {kKvCacheSeconds, "kv_cache"}, {kGraphsSeconds, "graphs"}}) {
    if (const auto time = FactOf(reader, traits, vital, kSecond)) {
      startup.parts.push_back({part, *time});
      rest -= *time;
    }
  }
  if (rest > 0) startup.parts.push_back({"not_logged", rest});
  if (rest < 0) startup.total.reset();
  return startup;
}

}  // namespace

void AddServerFacts(const metrics::Store& store, deployment::Server& server) {
  using enum Vital;
  const engines::Engine* engine = DetectEngine(store);
  if (engine == nullptr) return;
  if (server.engine == nullptr) server.engine = engine;
  const engines::MetricsTraits& traits = engine->metrics;
  const SeriesReader reader(store, traits);

  std::set<std::string_view> schedulers;
  for (const metrics::Series* series : reader.Of(kRunning)) {
    schedulers.insert(metrics::TagValue(series->latest.tags, traits.engine_label));
    if (server.model.empty()) server.model = Printable(metrics::TagValue(series->latest.tags, "model_name"));
  }
  deployment::Limits& limits = server.limits;
  limits.schedulers = std::max(limits.schedulers, static_cast<int>(schedulers.size()));
  if (!limits.kv_tokens) limits.kv_tokens = FactOf(reader, traits, kKvTokens);
  if (!limits.context) limits.context = FactOf(reader, traits, kContext);
  if (const engines::SeriesList info = reader.Of(kCacheSettings); !info.empty())
    AddCacheSettings(info.front()->latest.tags, traits, server);
  if (server.startup.parts.empty()) server.startup = StartupFromSeries(reader, traits);
  if (!server.memory.empty()) return;
  for (const auto& [vital, part] :
       {std::pair(kWeightsGib, "weights"), {kKvCacheGib, "kv_cache"}, {kGraphsGib, "graphs"}}) {
    if (const auto bytes = FactOf(reader, traits, vital, 1 << 30)) server.memory.push_back({part, *bytes});
  }
}

}  // namespace stepscope::vitals
