#pragma once

#include <cstddef>
#include <string_view>

#include "knowledge/engines/engine.h"
#include "knowledge/engines/log_traits.h"

namespace stepscope::logs {

using engines::LineKind;

// A kind of line that a keyword announces.
struct LineFormat {
  const engines::LogLine* line = nullptr;   // Null for a keyword of FactReader's, whose line may begin a start.
  const engines::Engine* engine = nullptr;  // Null if any engine may log it.
  std::size_t index = 0;                    // It is small, and differs for each format.
  std::size_t keyword_size = 0;
};

struct FormatHit {
  const LineFormat* format = nullptr;  // Null if the text has no keyword.
  std::size_t position = 0;
};

// Finds the first keyword of any engine's log.toml. Every engine's formats apply to every log.
FormatHit FindFormat(std::string_view text);

// Returns the engine whose `own_lines` match a line without a collector's prefixes, or null.
const engines::Engine* EngineOfLine(std::string_view output);

}  // namespace stepscope::logs
