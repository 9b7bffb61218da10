#include "knowledge/engines/read_engine.h"

namespace stepscope::engines {

void ReadTable(const TableReader& table, Reduction& reduction) {
  table.Read({{"with_attention_dp", reduction.with_attention_dp},
              {"with_settings", reduction.with_settings},
              {"above_context", reduction.above_context},
              {"factor", reduction.factor}});
}

void ReadTable(const TableReader& table, TuningTraits& tuning) {
  table.AllowOnly({"flag", "simulated", "speculative"});
  tuning.simulated = table.Texts("simulated");
  tuning.speculative = table.Texts("speculative");
  for (const TableReader& entry : table.Tables("flag")) {
    TunableFlag flag;
    TuningRule rule;
    entry.Read({{"name", rule.flag},
                {"aliases", flag.aliases},
                {"is_switch", flag.is_switch},
                {"variables", flag.variables},
                {"info_keys", flag.info_keys},
                {"log_pattern", flag.log_pattern},
                {"default_from", flag.default_from},
                {"default_value", flag.default_value},
                {"max_default", flag.max_default},
                {"reduction", flag.reduction},
                {"min", flag.min},
                {"max", flag.max},
                {"limits_batch", flag.limits_batch},
                {"per_replica", flag.per_replica},
                {"limits_prompts", flag.limits_prompts},
                {"divides_context", flag.divides_context},
                {"unless_flag", flag.unless_flag},
                {"symptoms", rule.symptoms},
                {"factors", rule.factors},
                {"values", rule.values},
                {"remove", rule.remove},
                {"lossy", rule.lossy},
                {"skip_reason", rule.skip_reason}});
    // Only a flag's first entry may describe it.
    if (!tuning.flags.emplace(entry.RequiredText("name"), flag).second)
      entry.AllowOnly({"name", "symptoms", "factors", "values", "remove", "lossy", "skip_reason"});
    if (!rule.symptoms.empty()) tuning.rules.push_back(rule);
  }
}

}  // namespace stepscope::engines
