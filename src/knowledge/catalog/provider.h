#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/pattern.h"
#include "knowledge/engines/change.h"

namespace stepscope::engines {
enum class RemedyKind : std::uint8_t;
}

namespace stepscope::catalog {

// An engine or library that offers the fused or overlapped form of a family.
struct Provider {
  std::string engine;      // An engine's id, or a library that any engine can call: flashinfer, aiter, pytorch.
  std::string how;         // Its flag or code path, as a sentence without the full stop.
  std::string vendor;      // "nvidia" or "amd"; empty for both.
  engines::Change change;  // The flags and variables that `how` describes, if any.
  std::string setting;     // The setting that `change` turns on. The default is "<family>_fusion".
  std::vector<engines::RemedyKind> needs;  // Settings that must be on too.
  // Limits on where it applies: the model's class, the compute capability (such as "9.0") and the step's size.
  Pattern models, compute;
  bool small_batches_only = false;
  std::int64_t max_tokens = 0;  // 0 means no limit.
  std::string limit;            // Why it may have no effect even when on, as a sentence without the full stop.
};

// The deployment and step that advice is for. An empty member is not known.
struct AdviceContext {
  std::string_view engine, vendor, model;
  std::string compute;
  std::map<std::string, bool, std::less<>> settings;  // Whether each known setting is on.
  std::optional<std::int64_t> tokens;                 // In one step.
  bool large_batch = false;
};

struct Advice {
  enum class Kind : std::uint8_t {
    kOwn,      // The engine itself offers it.
    kLibrary,  // A library offers it, or the engine is not known and may offer it.
    kNewKernel,
    kBlocked,  // The engine's option is already on, or does not cover steps of this size.
  };
  Kind kind = Kind::kNewKernel;
  std::string text;
  engines::Change change;
};

// Advises the engine's own option, or else a library's kernel. It never advises another engine's flag, another vendor's
// kernel, or a switch that is already on or cannot apply.
Advice Advise(const std::vector<Provider>& providers, const AdviceContext& context);

}  // namespace stepscope::catalog
