#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"
#include "knowledge/engines/change.h"

namespace stepscope {
class TableReader;
}

// The keys of an engine's remedies.toml, which say what moves each of a server's limits. For example:
//
//   [[options.more_kv_cache]]
//   text = "Store the KV cache in FP8 with --kv-cache-dtype fp8."
//   flags = ["--kv-cache-dtype", "fp8"]
//   unless = 'cache_dtype=fp8'
namespace stepscope::engines {

// What a server needs. These are the keys of the [options] table.
enum class Need : std::uint8_t {
  kMoreRequests,
  kMoreStates,
  kEvenRanks,
  kMoreKvCache,
  kFewerPreemptions,
  kSmallerReserve,
  kKeptPrefixes,
  kShorterPrefills,
  kEarlierFirstTokens,  // For where new requests need more than kShorterPrefills. "{budget}" is the tokens of a step.
  kShorterDraft,
  kNoSpeculation,
  kLessCollection,
};
constexpr auto NamesOf(Need) {
  using enum Need;
  return std::to_array<Named<Need>>({{kMoreRequests, "more_requests"},
                                     {kMoreStates, "more_states"},
                                     {kEvenRanks, "even_ranks"},
                                     {kMoreKvCache, "more_kv_cache"},
                                     {kFewerPreemptions, "fewer_preemptions"},
                                     {kSmallerReserve, "smaller_reserve"},
                                     {kKeptPrefixes, "kept_prefixes"},
                                     {kShorterPrefills, "shorter_prefills"},
                                     {kEarlierFirstTokens, "earlier_first_tokens"},
                                     {kShorterDraft, "shorter_draft"},
                                     {kNoSpeculation, "no_speculation"},
                                     {kLessCollection, "less_collection"}});
}

// One way to meet a need. The patterns are searched for in each of the server's settings, written as "key=value".
struct RemedyOption {
  std::string text;  // Whole sentences. In it and in the change, "{size}" stands for a value that the rule suggests.
  Change change;     // In the file, its keys `flags`, `env` and `remove` stand beside `text`.
  Pattern only_if;   // If this is set, a setting must match it.
  Pattern unless;    // No setting may match this, so that what is already on is never advised.
  bool needs_gpu = false, needs_cpu = false;
  bool offloads = false;  // It turns on KV offloading, which the vitals can show even if the settings are not known.
  bool may_cost_accuracy = false;
};

struct RemedyTraits {
  // The scheduler keeps room for each request's future output, so its KV cache can be exhausted at a low usage.
  bool reserves_output = false;
  int most_reserved_tokens = 0;             // For each request.
  std::string max_running_key, states_key;  // The settings that ask for a request limit and size the state cache.
  Pattern other_limits;  // Matches a setting with which requests can wait for something that no figure shows.
  std::map<Need, std::vector<RemedyOption>> options;  // The best option comes first.
};

void ReadTable(const TableReader& table, RemedyTraits& traits);

}  // namespace stepscope::engines
