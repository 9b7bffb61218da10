#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/units.h"
#include "knowledge/engines/console_traits.h"

namespace stepscope::console {

enum class Stream { kStdout, kStderr, kExit, kDevice };
constexpr auto NamesOf(Stream) {
  using enum Stream;
  return std::to_array<Named<Stream>>({{kStdout, "stdout"}, {kStderr, "stderr"}, {kExit, "exit"}, {kDevice, "device"}});
}
using engines::ErrorClass;
using engines::ErrorRole;
using engines::Level;

// One warning or error, with all of its repeats. The texts are valid UTF-8, and come from its first occurrence.
struct Entry {
  Level level = Level::kError;
  ErrorRole role = ErrorRole::kOrdinary;
  bool is_death = false;  // It reports that a process died, but not why.
  Stream stream = Stream::kStderr;
  std::string message;                    // One line: the exception of a traceback, or else the first line.
  std::string detail;                     // All the lines, without their prefixes. Empty if `message` is all there is.
  std::optional<ErrorClass> error_class;  // Empty for a warning.
  std::string advice;                     // Empty if none is known.
  std::string logger;                     // Such as "core.py:948".
  std::optional<int> pid;
  std::vector<std::string> processes;  // The processes that printed it, such as "TP0", in order of appearance.
  std::int64_t count = 1;
  Nanos first_ns = 0;
  Nanos last_ns = 0;
  // Positions in the whole output. Clocks are too coarse to order the lines of a crash.
  std::int64_t first_order = 0;
  std::int64_t last_order = 0;
  std::int64_t id = 0;  // Stays the same when repeats are merged into the entry.

  std::string_view ClassName() const { return error_class ? EnumName(*error_class) : ""; }
};

// Formats the message, its processes and count, the last `detail_lines` lines of its detail, and its advice.
std::string Describe(const Entry& entry, std::size_t detail_lines = 40);

}  // namespace stepscope::console
