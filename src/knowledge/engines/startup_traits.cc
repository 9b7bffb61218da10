#include "knowledge/engines/startup_traits.h"

#include "base/core/toml_reader.h"
#include "knowledge/engines/table_keys.h"

namespace stepscope::engines {

void ReadTable(const TableReader& table, SettingsCondition& condition) {
  table.Read({KEYS(condition, only_if, unless)});
}

void ReadTable(const TableReader& table, StartupLine& line) {
  table.Read({KEYS(line, keyword, pattern, unless, shared, first, repeats, ready, unified, keeps, begins, ends,
                   cumulative, includes, adds_memory, takes_free)});
  table.RequiredText("keyword");
  if (line.pattern.empty()) table.Fail("pattern", "is missing");
}

void ReadTable(const TableReader& table, LimitSource& source) {
  table.Read({KEYS(source.condition, only_if, unless) KEYS(source, key, at_least, times, divided_by, value)});
}

void ReadTable(const TableReader& table, LimitSources& limits) {
  table.Read({KEYS(limits, max_running, kv_tokens, prefill_tokens, context, max_graph_batch, schedulers)});
}

void ReadTable(const TableReader& table, StartupTraits& traits) {
  table.Read({{"line", traits.lines}, KEYS(traits, model_keys, on_cpu, main_settings, limits)});
}

}  // namespace stepscope::engines
