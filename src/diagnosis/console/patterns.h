#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "diagnosis/console/entry.h"

// Parses and classifies console lines with the patterns in resources/console.toml and resources/engines/*/console.toml.
// Every engine's patterns apply to every console, because the command may be a script that starts any of them.
namespace stepscope::console {

// The parts of a console line. The views point into the line.
struct Line {
  std::string tag;              // Identifies the writer, as in "(Worker_TP0 pid=7) ".
  std::string_view header;      // The time, level and origin that a logger puts before a message.
  bool header_repeats = false;  // This logger puts the header before each further line of a message too.
  bool logs_tracebacks = true;  // A bare traceback on the next line may be this message's.
  std::optional<Level> level;
  std::string_view process;
  std::optional<int> pid;
  std::string_view logger;
  std::string_view body;
  // These two are for a log that a collector saved, which can hold several servers.
  std::string_view server;  // The container, pod or service that printed the line.
  std::string_view output;  // The line without the collector's prefixes.
};

Line ParseLine(std::string_view text);
// Parses a word such as "ERROR", "warn" or "E".
std::optional<Level> ParseLevel(std::string_view word);

// What the rules say about a line's body. Each field comes from the first matching rule that sets it.
struct Classification {
  std::optional<Level> level;
  std::optional<ErrorRole> role;
  std::optional<ErrorClass> error_class;
  std::string_view advice;
  bool is_death = false;
};

Classification Classify(std::string_view body);
// Returns whether a rule reports the line even though it was logged at the info level.
bool OverridesInfoLevel(std::string_view body);

// Removes colour and other terminal escape sequences.
std::string WithoutEscapes(std::string_view text);
// Does the same in place, and returns what is left.
std::string_view RemoveEscapes(std::span<char> text);

// Replaces numbers, addresses and ids with '#', so that repeats of a message compare equal.
std::string MaskNumbers(std::string_view text);

}  // namespace stepscope::console
