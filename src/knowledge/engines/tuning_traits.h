#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/core/enum_names.h"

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

// A flag that takes a value.
struct Knob {
  std::vector<std::string> aliases;
  std::vector<std::string> keys;  // Its resolved value in the info routes. Default: its name, with underscores.
  double usual = 0;               // Where neither the line nor the server gives it; 0 is not known.
  double least = 0, most = 0;     // 0 is no limit.
  bool limits_batch = false;      // Requests beyond it wait.
};

// What to try for a symptom. With none of the keys from `times` on, the flag is a switch to add.
struct Move {
  std::vector<Symptom> symptoms;
  std::string flag;
  bool lossy = false;               // It costs accuracy by design.
  std::vector<std::string> times;   // Factors of the present value.
  std::vector<std::string> values;  // As they are.
  bool drop = false;                // Where the line has it.
};

struct TuningTraits {
  std::map<std::string, Knob> knobs;
  std::vector<Move> moves;             // The most promising first.
  std::vector<std::string> simulated;  // A line or an environment with one of these texts fakes its speed.
  std::vector<std::string> drafts;     // One with these speculates, which random text does not measure.
};

}  // namespace stepscope::engines
