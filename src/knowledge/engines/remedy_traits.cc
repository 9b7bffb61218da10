#include "knowledge/engines/remedy_traits.h"

#include "base/core/toml_reader.h"
#include "knowledge/engines/table_keys.h"

namespace stepscope::engines {

void ReadTable(const TableReader& table, RemedyOption& option) {
  table.Read({KEYS(option, text, only_if, unless, needs_gpu, needs_cpu, offloads, may_cost_accuracy)
                  KEYS(option.change, flags, env, remove)});
  table.RequiredText("text");
}

void ReadTable(const TableReader& table, RemedyTraits& traits) {
  table.Read({KEYS(traits, reserves_output, most_reserved_tokens, max_running_key, states_key, other_limits, options)});
}

}  // namespace stepscope::engines
