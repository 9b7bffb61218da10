#pragma once

#include <cstdint>

#include "base/core/enum_names.h"

namespace stepscope::engines {

// The kind of work that a step does. A mixed step holds both prompts and decoding requests.
enum class Stage : std::uint8_t { kPrefill, kDecode, kMixed, kOther };
constexpr auto NamesOf(Stage) {
  using enum Stage;
  return std::to_array<Named<Stage>>(
      {{kPrefill, "prefill"}, {kDecode, "decode"}, {kMixed, "mixed"}, {kOther, "other"}});
}

constexpr bool HasPrompts(Stage stage) { return stage == Stage::kPrefill || stage == Stage::kMixed; }

}  // namespace stepscope::engines
