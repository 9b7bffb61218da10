#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"
#include "knowledge/engines/change.h"

// How to tell what a server has turned on, and how to turn it on. Members bear the names of the keys of a setup.toml.
namespace stepscope::engines {

// One that bears the name of a setting turns that on.
enum class RemedyKind : std::uint8_t {
  kAiter,
  kCompilation,
  kOverlapScheduling,
  kDecodeGraphs,
  kPrefillGraphs,
  kLargerDecodeGraphs,  // Graphs are on, and none was captured for a step of this size.
  kLargerPrefillGraphs,
  kFullGraphs,      // Decode is replayed in pieces.
  kCompiledGraphs,  // A compiled region runs without a graph.
  kLargerBatches,
  kLargerPrefills,
  kSkipGuards,
  kFewerRanks,
  kGemmKernels,
  kAmdGemmKernels,
  kAttentionKernels,
  kExpertKernels,
  kQuantiseModule,
  kQuantiseWeights,
  kQuantiseCache,
};

constexpr auto NamesOf(RemedyKind) {
  using enum RemedyKind;
  return std::to_array<Named<RemedyKind>>({{kAiter, "aiter"},
                                           {kCompilation, "compilation"},
                                           {kOverlapScheduling, "overlap_scheduling"},
                                           {kDecodeGraphs, "decode_graphs"},
                                           {kPrefillGraphs, "prefill_graphs"},
                                           {kLargerDecodeGraphs, "larger_decode_graphs"},
                                           {kLargerPrefillGraphs, "larger_prefill_graphs"},
                                           {kFullGraphs, "full_graphs"},
                                           {kCompiledGraphs, "compiled_graphs"},
                                           {kLargerBatches, "larger_batches"},
                                           {kLargerPrefills, "larger_prefills"},
                                           {kSkipGuards, "skip_guards"},
                                           {kFewerRanks, "fewer_ranks"},
                                           {kGemmKernels, "gemm_kernels"},
                                           {kAmdGemmKernels, "amd_gemm_kernels"},
                                           {kAttentionKernels, "attention_kernels"},
                                           {kExpertKernels, "expert_kernels"},
                                           {kQuantiseModule, "quantise_module"},
                                           {kQuantiseWeights, "quantise_weights"},
                                           {kQuantiseCache, "quantise_cache"}});
}

struct Remedy {
  std::string text;          // Sentences.
  Change change;             // Its keys stand beside `text`.
  std::string if_not_known;  // Said with a switch that needs this setting, where the trace does not show its state.
  // Where it cannot be had: this setting is on, or it is not known and the model's class is one of these.
  struct Exception {
    std::string setting, text;
    Pattern models;
  } unless;
};

// Signs of one setting. Those in the trace count before those in the arguments.
struct SettingRule {
  std::string name;
  std::string vendor;                   // "nvidia" or "amd"; empty for both.
  Pattern on, off;                      // The name of a frame, range, operator or kernel. `on` wins.
  Pattern on_arguments, off_arguments;  // "key=value" of server_args.json. `off_arguments` wins.
};

struct SetupTraits {
  std::vector<SettingRule> settings;
  std::map<RemedyKind, Remedy> remedies;
};

// A flag or a variable that we advise or add. `since` is the oldest release that takes it, and `until` the first that
// no longer does; each is empty for any.
struct Flag {
  std::string since, until;
  std::string formerly;  // What took the same value before `since`.
  std::string value;     // One that it accepts, for checking it against the engine's parser. Empty for a switch.
};

// From flags.toml.
struct FlagTraits {
  std::string checked;  // The release that they are checked against.
  std::map<std::string, Flag> flags, variables;
};

struct Engine;

// Returns the remedies that every engine shares, from resources/setup.toml.
const SetupTraits& CommonSetup();
// Returns the engine's own remedy, else the shared one, else null. The engine may be null.
const Remedy* FindRemedy(const Engine* engine, RemedyKind kind);

}  // namespace stepscope::engines
