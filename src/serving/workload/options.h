#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"

namespace stepscope::workload {

// The values of --dataset-name. A file's format is detected from its content.
enum class DatasetName : std::uint8_t {
  kRandom,
  kRandomIds,
  kSharedPrefix,
  kPrefixRepetition,
  kShareGpt,
  kJsonl,
  kCustom,
  kOpenAi,
  kAgentic,
  kMooncake,
  kTimedTrace,
  kBurstGpt,
};
constexpr auto NamesOf(DatasetName) {
  using enum DatasetName;
  return std::to_array<Named<DatasetName>>({{kRandom, "random"},
                                            {kRandomIds, "random-ids"},
                                            {kSharedPrefix, "generated-shared-prefix"},
                                            {kPrefixRepetition, "prefix_repetition"},
                                            {kShareGpt, "sharegpt"},
                                            {kJsonl, "jsonl"},
                                            {kCustom, "custom"},
                                            {kOpenAi, "openai"},
                                            {kAgentic, "agentic-trace"},
                                            {kMooncake, "mooncake"},
                                            {kTimedTrace, "timed_trace"},
                                            {kBurstGpt, "burstgpt"}});
}

struct SharedPrefixOptions {
  int groups = 64, prompts_per_group = 16;
  int prefix_len = 2048, question_len = 128, output_len = 256;
  double range_ratio = 1;
  bool ordered = false, send_routing_key = false;
  std::optional<double> zipf_alpha;  // If empty, all groups have the same number of prompts.
};

struct PrefixRepetitionOptions {
  int prefixes = 10, prefix_len = 256, suffix_len = 256, output_len = 128;
};

struct ReplayOptions {
  std::optional<bool> timed;  // If empty, the file's times are used if it has any.
  bool whole_file = false;    // Send the whole file, whatever `num_prompts` is.
  double slowdown = 1;
  // If these are empty, they are inferred from the file.
  std::optional<int> block_tokens;
  std::optional<double> seconds_per_unit;
  std::string time_key, input_key, output_key, blocks_key;  // If empty, the known names are tried.
};

enum class AdapterChoice : std::uint8_t { kUniform, kInTurn, kSkewed };
constexpr auto NamesOf(AdapterChoice) {
  using enum AdapterChoice;
  return std::to_array<Named<AdapterChoice>>({{kUniform, "uniform"},
                                              {kUniform, "random"},
                                              {kInTurn, "distinct"},
                                              {kInTurn, "round-robin"},
                                              {kSkewed, "skewed"}});
}

// One kind of request in a mixture of lengths.
struct MixPart {
  double share = 1;
  int input = 1, output = 1;
};
using Mix = std::vector<MixPart>;

struct DatasetOptions {
  std::optional<DatasetName> name;  // If empty, it is inferred from `path` and the file's content.
  std::string path;
  int num_prompts = 1000;
  int random_input_len = 1024;
  int random_output_len = 1024;
  double random_range_ratio = 1;    // Lengths are uniform from this share of the length up to all of it.
  bool range_is_two_sided = false;  // Use vLLM's meaning: lengths vary by that share in both directions.
  int random_prefix_len = 0;
  Mix mix;  // If this is set, it gives the lengths of random prompts, and the two lengths above are its means.
  SharedPrefixOptions shared_prefix;
  PrefixRepetitionOptions prefix_repetition;
  ReplayOptions replay;

  int turns = 1;            // The turns in each generated conversation.
  int max_turns = 0;        // The limit on the turns of a file's conversations, or 0 for none.
  bool multi_turn = false;  // Send ShareGPT's later turns too.
  int turn_delay_ms = 0;

  int file_output_len = 0;   // If 0, the file's own lengths apply.
  int file_context_len = 0;  // If 0, the server's context length applies.
  int file_offset = 0;
  bool shuffle = true, oversample = true;
  std::string prompt_suffix;

  std::vector<std::string> adapters;
  AdapterChoice adapter_choice = AdapterChoice::kUniform;
  double adapter_skew = 1.5;  // Each adapter gets this many times the requests of the next.
  std::string request_id_prefix;
  std::uint32_t seed = 42;  // Decides the lengths, the order and the arrivals.
  // Decides the generated tokens and the cache salts. If it is empty, each Dataset draws a new one.
  std::optional<std::uint32_t> token_seed;
  std::uint32_t text_salt = 0;  // Changes the generated tokens, but not their lengths and times.

  DatasetName Name() const { return name.value_or(path.empty() ? DatasetName::kRandom : DatasetName::kShareGpt); }
  bool IsRandom() const { return Name() == DatasetName::kRandom || Name() == DatasetName::kRandomIds; }
  Mix Lengths() const { return mix.empty() ? Mix{{1, random_input_len, random_output_len}} : mix; }
  bool HasFixedLengths() const { return random_range_ratio == (range_is_two_sided ? 0 : 1); }
  bool IsGenerated() const { return Name() <= DatasetName::kPrefixRepetition; }
  bool IsRecorded() const { return Name() == DatasetName::kOpenAi || Name() == DatasetName::kAgentic; }
  bool IsReplay() const { return Name() >= DatasetName::kMooncake; }
};

}  // namespace stepscope::workload
