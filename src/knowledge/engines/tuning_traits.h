#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"

// The contents of an engine's tuning.toml: the flags that `tune` tries, and when it tries them.
//
// Each [[flag]] entry describes one flag (TunableFlag) and says what to try with it (TuningRule). The keys are the
// names of the members below. Entries are tried in the file's order. To try a flag in a second way, repeat its `name`
// in a later entry that has only the keys of TuningRule. For example:
//
//   [[flag]]
//   name = "--stream-interval"
//   default_value = 1
//   max = 8
//   symptoms = "busy_front_end"
//   factors = "4"
namespace stepscope::engines {

// What a benchmark run showed. serving/tune/symptoms.cc detects these, and docs/reference/tune.md has the thresholds.
// A symptom that is one of a server's limits has the name of that finding's kind.
enum class Symptom : std::uint8_t {
  kAlways,
  kRequestLimit,
  kKvCapacity,
  kCacheEviction,
  kQueueing,
  kPreemption,
  kFullCache,
  kBusyFrontEnd,
  kSlowFirstToken,
  kSlowTokens,
  kCacheMisses,
  kSpareGpus,
};
constexpr auto NamesOf(Symptom) {
  using enum Symptom;
  return std::to_array<Named<Symptom>>({{kAlways, "always"},
                                        {kRequestLimit, "request_limit"},
                                        {kKvCapacity, "kv_capacity"},
                                        {kCacheEviction, "cache_eviction"},
                                        {kQueueing, "queueing"},
                                        {kPreemption, "preemption"},
                                        {kFullCache, "full_cache"},
                                        {kBusyFrontEnd, "busy_front_end"},
                                        {kSlowFirstToken, "slow_first_token"},
                                        {kSlowTokens, "slow_tokens"},
                                        {kCacheMisses, "cache_misses"},
                                        {kSpareGpus, "spare_gpus"}});
}

// Says how the engine lowers a flag's value before it uses and reports it. All the conditions must hold.
struct Reduction {
  bool with_attention_dp = false;
  std::map<std::string, std::string> with_settings;  // Values that the info routes must report.
  int above_context = 0;                             // In tokens.
  double factor = 0;                                 // If 0, it divides by the number of attention DP groups.
};

struct TunableFlag {
  std::vector<std::string> aliases;
  bool is_switch = false;  // The flag takes no value.

  // If the launch command lacks the flag, its current value comes from the first of these that has one.
  std::vector<std::string> variables;
  std::vector<std::string> info_keys;  // Fields of the info routes. The default is the flag's name with underscores.
  Pattern log_pattern;                 // Finds it in the server's log, as the group `value`.
  std::string default_from;            // Another flag, whose value is this flag's default.
  double default_value = 0;            // 0 if not known.
  double max_default = 0;              // If the default depends on the GPU, it lies between that and this.
  std::optional<Reduction> reduction;

  double min = 0, max = 0;    // A scaled value stays within these. 0 is no limit.
  bool limits_batch = false;  // The flag limits the running requests, so any more must wait.
  bool per_replica = false;   // That limit applies to each data-parallel replica.

  // These say how the flag can make the server refuse long prompts, which `tune` then prevents.
  bool limits_prompts = false;  // The server refuses a prompt with more tokens than the value.
  std::string divides_context;  // The flag that sets the total context, which the server divides by this value.
  std::string unless_flag;      // A switch that turns off either effect.
};

// What to try with a flag. A rule without `factors`, `values` or `remove` adds the flag as a switch.
struct TuningRule {
  std::string flag;
  std::vector<Symptom> symptoms;     // The rule applies if any of these was seen.
  std::vector<std::string> factors;  // The current value is multiplied by each of these.
  std::vector<std::string> values;   // Each of these is tried as it is.
  bool remove = false;               // The flag is removed if the launch command has it.
  bool lossy = false;                // The change can reduce accuracy, so it needs --allow-lossy.
  std::string skip_reason;           // If set, the change is never tried, and the report gives this reason.
};

struct TuningTraits {
  std::map<std::string, TunableFlag> flags;
  std::vector<TuningRule> rules;
  std::vector<std::string> simulated;    // Text in a command, or a variable, that makes the engine fake its speed.
  std::vector<std::string> speculative;  // Text in a command that turns on speculative decoding.

  bool TakesValue(const std::string& flag) const { return flags.contains(flag) && !flags.at(flag).is_switch; }
};

}  // namespace stepscope::engines
