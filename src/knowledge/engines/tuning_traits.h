#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"

// The flags that `tune` tries, and when. Members bear the names of the keys of a tuning.toml.
namespace stepscope::engines {

enum class Symptom : std::uint8_t {
  kAlways,
  kQueueing,
  kPreemption,
  kFullCache,
  kBusyFrontEnd,
  kSlowFirstToken,  // It is the objective, or the limit that most requests miss.
  kSlowTokens,      // Likewise.
  kCacheMisses,
  kSpareGpus,  // There are several, and goodput for each is the objective.
};
constexpr auto NamesOf(Symptom) {
  using enum Symptom;
  return std::to_array<Named<Symptom>>({{kAlways, "always"},
                                        {kQueueing, "queueing"},
                                        {kPreemption, "preemption"},
                                        {kFullCache, "full_cache"},
                                        {kBusyFrontEnd, "busy_front_end"},
                                        {kSlowFirstToken, "slow_first_token"},
                                        {kSlowTokens, "slow_tokens"},
                                        {kCacheMisses, "cache_misses"},
                                        {kSpareGpus, "spare_gpus"}});
}

// How the engine lowers a flag's value before it uses and reports it. It does so where all the conditions hold.
struct Reduction {
  bool with_attention_dp = false;
  std::map<std::string, std::string> with_settings;  // Values in the info routes.
  int above_context = 0;                             // In tokens.
  double times = 0;                                  // 0: it divides by the number of attention DP groups.
};

// A flag that takes a value.
struct Knob {
  std::vector<std::string> aliases;

  // Where its present value is found, in this order, if the line does not give it.
  std::vector<std::string> variables;
  std::vector<std::string> keys;  // In the info routes. Default: its name, with underscores.
  Pattern logged;                 // In the server's log, as the group `value`.
  std::optional<Reduction> reduction;
  std::string usual_from;  // Another flag, whose value is this one's default.
  double usual = 0;        // Its default; 0 is not known.
  // Where the default depends on the machine, it lies between `usual` and this.
  double highest_usual = 0;

  double least = 0, most = 0;  // 0 is no limit.
  bool limits_batch = false;   // Requests beyond it wait.
  bool per_replica = false;    // Each data-parallel replica has this limit for itself.

  // How it can make the server refuse long prompts, which it does not do where the line has the switch `unless`.
  bool limits_prompts = false;  // A prompt with more tokens than its value is refused.
  std::string divides_context;  // The flag that gives a context, of which each request gets one part in so many.
  std::string unless;
};

// What to try for a symptom. With none of the keys from `times` on, the flag is a switch to add.
struct Move {
  std::vector<Symptom> symptoms;
  std::string flag;
  bool lossy = false;               // It costs accuracy by design.
  std::vector<std::string> times;   // Factors of the present value.
  std::vector<std::string> values;  // As they are.
  bool drop = false;                // Where the line has it.
  std::string held_back;            // Why it is only mentioned in the report, and never tried unasked.
};

struct TuningTraits {
  std::map<std::string, Knob> knobs;
  std::vector<Move> moves;             // The most promising first.
  std::vector<std::string> simulated;  // A line or an environment with one of these texts fakes its speed.
  std::vector<std::string> drafts;     // One with these speculates, which random text does not measure.
};

}  // namespace stepscope::engines
