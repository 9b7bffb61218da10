#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "diagnosis/console/entry.h"

// What console lines look like and what they mean: resources/console.toml and resources/engines/*/console.toml.
// Every engine's patterns apply to every console, since the command may be a script that starts any of them.
namespace stepscope::console {

// A console line taken apart. The views point into the line.
struct Line {
  std::string tag;          // Put before every line of one process, as in "(Worker_TP0 pid=7) ". Tells writers apart.
  std::string_view header;  // Put before a message by its logger: time, level, origin.
  bool header_repeats = false;  // This logger puts the header before each further line of a message too.
  bool logs_tracebacks = true;  // A bare traceback on the next line may be this message's.
  std::optional<Level> level;
  std::string_view process;
  std::optional<int> pid;
  std::string_view logger;
  std::string_view body;
};

Line ParseLine(std::string_view text);
// Of a word such as "ERROR", "warn" or "E".
std::optional<Level> LevelNamed(std::string_view word);

// What the rules say about a line's body. Each field comes from the first matching rule that sets it.
struct Meaning {
  std::optional<Level> level;
  std::optional<Role> role;
  std::optional<ErrorClass> error_class;
  std::string_view advice;
  bool is_death = false;
};

Meaning MeaningOf(std::string_view body);
// Whether a rule takes the line for trouble although its logger calls it information.
bool IsUnderstated(std::string_view body);

// Removes colour and other terminal escape sequences.
std::string WithoutEscapes(std::string_view text);

// The text with numbers, addresses and ids blanked, so that repeats compare equal.
std::string ShapeOf(std::string_view text);

}  // namespace stepscope::console
