#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/engines/setup_traits.h"

namespace stepscope::catalog {

// Who offers the fused or overlapped form of a family.
struct Provider {
  std::string engine;      // An engine's id, or a library that any engine can call: flashinfer, aiter, pytorch.
  std::string how;         // Its flag or code path, as a sentence without the full stop.
  std::string vendor;      // "nvidia" or "amd"; empty for both.
  engines::Change change;  // What `how` comes to, where it is a switch.
  std::string setting;     // What that turns on. By default "<family>_fusion".
  std::vector<engines::RemedyKind> needs;  // Settings that must be on too.
  // Where it applies: the model's class, the device's compute capability as "9.0", and the size of a step.
  Pattern models, compute;
  bool small_batches_only = false;
  std::int64_t most_tokens = 0;  // 0 is no limit.
  std::string limit;             // Why it may do nothing though it is on, as a sentence without the full stop.
};

// Whom advice is for. What is empty is not known.
struct Situation {
  std::string_view engine, vendor, model;
  std::string compute;
  std::map<std::string, bool, std::less<>> settings;  // On or off.
  std::optional<std::int64_t> tokens;                 // Of a step.
  bool large_batch = false;
};

struct Advice {
  enum class Kind : std::uint8_t {
    kOwn,      // A way of the engine's own.
    kLibrary,  // A library has the kernel, or the engine may have it and is not known.
    kNewKernel,
    kBlocked,  // The engine's way is on already, or does not cover steps of this size.
  };
  Kind kind = Kind::kNewKernel;
  std::string text;
  engines::Change change;
};

// The engine's own way, else a library's kernel. Never another engine's flag, another vendor's kernel, or a switch
// that is on or cannot apply.
Advice Advise(const std::vector<Provider>& providers, const Situation& situation);

}  // namespace stepscope::catalog
