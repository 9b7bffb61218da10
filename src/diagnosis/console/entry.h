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
using engines::Level;
using Role = engines::ErrorRole;

// One warning or error, with all its repeats. The texts are valid UTF-8, and those of its first occurrence.
struct Entry {
  Level level = Level::kError;
  Role role = Role::kOrdinary;
  bool is_death = false;  // It reports that a process died, and not why.
  Stream stream = Stream::kStderr;
  std::string message;  // One line: the exception where there is a traceback, else the first line.
  std::string detail;   // Every line without its prefixes, tracebacks whole. Empty where `message` is all.
  std::optional<ErrorClass> error_class;  // Nothing for a warning.
  std::string advice;                     // Empty where we know of none.
  std::string logger;                     // Such as "core.py:948".
  std::optional<int> pid;
  std::vector<std::string> processes;  // Who said it, such as "TP0" or "Worker_TP2", in order of appearance.
  std::int64_t count = 1;
  Nanos first_ns = 0;
  Nanos last_ns = 0;
  // Places among all occurrences of all entries: clocks are too coarse to order the lines of a crash.
  std::int64_t first_order = 0;
  std::int64_t last_order = 0;
  std::int64_t id = 0;  // Stays the same as repeats are folded in.

  std::string_view ClassName() const { return error_class ? EnumName(*error_class) : ""; }
};

// For a terminal: who said what, how often, the detail (its last `detail_lines` lines) and the advice.
std::string Describe(const Entry& entry, std::size_t detail_lines = 40);

}  // namespace stepscope::console
