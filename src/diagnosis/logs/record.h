#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "diagnosis/logs/figures.h"
#include "diagnosis/logs/line_formats.h"
#include "diagnosis/logs/stamp.h"
#include "knowledge/engines/console_traits.h"

namespace stepscope::logs {

// What a line of the access log says.
enum class Reply : std::uint8_t {
  kOther,
  kAccepted,   // A request for tokens was accepted, or has ended.
  kRefused,    // With a status from 400 to 499.
  kUnhealthy,  // A health check failed.
};

// One line of a log. It points into the LineReader that made it, and has not been filtered for keys or prompts.
struct Record {
  std::string_view server, output, process, body;  // As in console::Line.
  Stamp written, collected;                        // The times that the engine and a collector gave it.
  const LineFormat* format = nullptr;              // Null for a line of no known kind.
  const Figures* figures = nullptr;                // Set for a line of a known kind, except the access log's.
  std::string_view id;                             // Set for a line about one request.
  std::optional<engines::Level> level;
  bool has_header = false;
  Reply reply = Reply::kOther;

  bool Is(LineKind kind) const { return format != nullptr && format->line != nullptr && format->line->kind == kind; }
};

}  // namespace stepscope::logs
