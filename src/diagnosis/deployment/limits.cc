#include "diagnosis/deployment/limits.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/core/numbers.h"
#include "knowledge/engines/startup_traits.h"

namespace stepscope::deployment {
namespace {

constexpr std::int64_t kMaxSchedulers = 4096;

bool Holds(const engines::SettingsCondition& condition, const ServerSettings& settings) {
  return (condition.only_if.empty() || settings.Matches(condition.only_if)) && !settings.Matches(condition.unless);
}

// The least nested key wins, because a draft model has the same keys. The bounds keep any result within 64 bits.
std::optional<double> PositiveSetting(const ServerSettings& settings, const std::string& key) {
  std::optional<double> number;
  auto least_depth = std::numeric_limits<std::ptrdiff_t>::max();
  const std::string nested = '.' + key;
  for (const auto& [name, value] : settings.values) {
    if (name != key && !name.ends_with(nested)) continue;
    if (const auto depth = std::ranges::count(name, '.'); depth < least_depth) {
      least_depth = depth;
      number = ParseNumber<double>(value);
    }
  }
  return !key.empty() && number >= 1.0 && number < 2e9 ? number : std::nullopt;
}

std::optional<std::int64_t> FindLimit(const std::vector<engines::LimitSource>& sources,
                                      const ServerSettings& settings) {
  for (const engines::LimitSource& source : sources) {
    if (!Holds(source.condition, settings)) continue;
    if (source.key.empty()) return source.value;
    const std::optional<double> number = PositiveSetting(settings, source.key);
    if (!number || number < PositiveSetting(settings, source.at_least)) continue;
    const double product = *number * PositiveSetting(settings, source.times).value_or(source.value);
    const auto limit = static_cast<std::int64_t>(product / PositiveSetting(settings, source.divided_by).value_or(1));
    if (limit > 0) return limit;
  }
  return std::nullopt;
}

}  // namespace

Limits LimitsFromSettings(const engines::Engine& engine, const ServerSettings& settings) {
  const engines::LimitSources& sources = engine.startup.limits;
  return {
      .max_running = FindLimit(sources.max_running, settings),
      .kv_tokens = FindLimit(sources.kv_tokens, settings),
      .prefill_tokens = FindLimit(sources.prefill_tokens, settings),
      .context = FindLimit(sources.context, settings),
      .max_graph_batch = RunsOnCpu(engine, settings) ? std::nullopt : FindLimit(sources.max_graph_batch, settings),
      .schedulers = static_cast<int>(std::min(FindLimit(sources.schedulers, settings).value_or(1), kMaxSchedulers)),
  };
}

bool RunsOnCpu(const engines::Engine& engine, const ServerSettings& settings) {
  return !engine.startup.on_cpu.only_if.empty() && Holds(engine.startup.on_cpu, settings);
}

}  // namespace stepscope::deployment
