#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"
#include "knowledge/engines/change.h"

// The keys of setup.toml, which say how to tell which features a server has turned on, and how to turn them on.
namespace stepscope::engines {

// The keys of the [remedies] table. A remedy with the same name as a setting turns that setting on.
enum class RemedyKind : std::uint8_t {
  kAiter,
  kCompilation,
  kOverlapScheduling,
  kDecodeGraphs,
  kPrefillGraphs,
  kLargerDecodeGraphs,  // Graphs are on, and none was captured for a step of this size.
  kLargerPrefillGraphs,
  kFullGraphs,      // Decode steps are replayed as piecewise graphs.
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
  std::string text;          // The advice, in whole sentences.
  Change change;             // In the file, its keys `flags`, `env` and `remove` stand beside `text`.
  std::string if_not_known;  // This is added to advice that needs this setting, if the trace does not show its state.
  // `unless.text` says why the remedy is not available. It applies when `setting` is on, or when its state is not known
  // and the model's class matches `models`.
  struct Exception {
    std::string setting, text;
    Pattern models;
  } unless;
};

// An entry of [[settings]], which detects one setting. Evidence from the trace overrides that from the arguments.
struct SettingRule {
  std::string name;
  std::string vendor;                   // "nvidia" or "amd", or empty for both.
  Pattern on, off;                      // These match a frame, range, operator or kernel. `on` wins if both match.
  Pattern on_arguments, off_arguments;  // These match "key=value" from server_args.json. `off_arguments` wins.
};

struct SetupTraits {
  std::vector<SettingRule> settings;
  std::map<RemedyKind, Remedy> remedies;
};

// A flag or a variable that we advise or add. `since` is the oldest release that accepts it, and `until` is the first
// that no longer does. An empty value means no limit.
struct Flag {
  std::string since, until;
  std::string formerly;  // Its name in releases before `since`.
  std::string value;     // A valid value, with which tests check it against the engine's parser. A switch has none.
};

// The keys of flags.toml.
struct FlagTraits {
  std::string checked;  // The release that the flags were checked against.
  std::map<std::string, Flag> flags, variables;
};

struct Engine;

// Returns the remedies that every engine shares, from resources/setup.toml.
const SetupTraits& CommonSetup();
// Returns the engine's own remedy, else the shared one, else null. The engine may be null.
const Remedy* FindRemedy(const Engine* engine, RemedyKind kind);

}  // namespace stepscope::engines
