#include "knowledge/engines/log_traits.h"

#include "base/core/resources.h"
#include "base/core/toml_reader.h"
#include "knowledge/engines/read_engine.h"
#include "knowledge/engines/table_keys.h"

namespace stepscope::engines {

void ReadTable(const TableReader& table, LogLine& line) {
  table.Read(
      {KEYS(line, kind, keywords, pattern, keys, prefix_labels, prefix_units, labels, units, required, endpoints)});
  table.RequiredText("kind");
}

void ReadTable(const TableReader& table, LogTraits& traits) {
  table.Read(
      {{"line", traits.lines},
       KEYS(traits, own_lines, steps_per_line_key, draft_steps_key, draft_tokens_key, independent_ranks, speculates)});
}

const LogTraits& CommonLog() {
  static const auto traits = ReadTomlFile<LogTraits>({"log.toml", ResourceContent("log.toml")});
  return traits;
}

}  // namespace stepscope::engines
