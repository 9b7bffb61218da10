#include "knowledge/engines/read_engine.h"

namespace stepscope::engines {

void ReadTable(const TableReader& table, Reduction& reduction) {
  table.Read({{"with_attention_dp", reduction.with_attention_dp},
              {"with_settings", reduction.with_settings},
              {"above_context", reduction.above_context},
              {"times", reduction.times}});
}

void ReadTable(const TableReader& table, Knob& knob) {
  table.Read({{"aliases", knob.aliases},
              {"keys", knob.keys},
              {"variables", knob.variables},
              {"logged", knob.logged},
              {"reduction", knob.reduction},
              {"usual", knob.usual},
              {"highest_usual", knob.highest_usual},
              {"usual_from", knob.usual_from},
              {"least", knob.least},
              {"most", knob.most},
              {"limits_batch", knob.limits_batch},
              {"per_replica", knob.per_replica},
              {"limits_prompts", knob.limits_prompts},
              {"divides_context", knob.divides_context},
              {"unless", knob.unless}});
}

void ReadTable(const TableReader& table, Move& move) {
  table.Read({{"symptoms", move.symptoms},
              {"flag", move.flag},
              {"lossy", move.lossy},
              {"times", move.times},
              {"values", move.values},
              {"drop", move.drop},
              {"held_back", move.held_back}});
  table.RequiredText("flag");
}

void ReadTable(const TableReader& table, TuningTraits& tuning) {
  table.Read(
      {{"knobs", tuning.knobs}, {"moves", tuning.moves}, {"simulated", tuning.simulated}, {"drafts", tuning.drafts}});
}

}  // namespace stepscope::engines
