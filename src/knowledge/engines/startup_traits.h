#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/core/pattern.h"

namespace stepscope {
class TableReader;
}

// The keys of an engine's startup.toml, which say what a server logs about itself while it starts. For example:
//
//   [[line]]
//   keyword = "Model loading took"
//   pattern = '^Model loading took (?P<weights_gib>[\d.]+) GiB and (?P<seconds>[\d.]+) seconds'
//   ends = "weights"
//
// The lines in resources/unknown_engine/startup.toml apply to every engine.
namespace stepscope::engines {

// Each pattern is searched for in each of the server's settings and figures, written as "key=value".
struct SettingsCondition {
  Pattern only_if;  // If this is set, one of them must match it.
  Pattern unless;   // None may match this.
};

// One kind of line. Several kinds may match one line, and then all apply. The names of the pattern's groups say what
// they capture:
//
//   settings            Settings in Python's notation.
//   set_NAME            The setting NAME.
//   seconds             How long the part that the line `ends` took. Without it, the time since the part began is used.
//   PART_gib, PART_mib  Memory of the part PART. Groups that differ only by a final digit are added up.
//   memory_of           The device that holds the memory, if one process uses several.
//   version, gpu        The engine's version and the GPU's name.
//   any other name      A figure, which is not a setting but which conditions and [limits] can refer to as one.
struct StartupLine {
  std::string keyword;  // Text that every such line contains, as does the engine's source.
  Pattern pattern;      // It is searched for in the line without its header.
  Pattern unless;       // The line is ignored if a setting or figure matches this.
  bool shared = false;  // Other programs log it too, so it counts only once the engine is known.

  // It is among the first lines of a start. It shows a new start if it, or a line below it in the file, was seen.
  bool first = false;
  bool repeats = false;  // Several processes log it, so it shows a new start only after readiness or a crash.
  bool ready = false;    // The server now accepts requests.
  bool unified = false;  // The server runs both prefill and decode, unless its settings give it a role.
  Pattern keeps;         // Matches the names of settings whose earlier values this line does not replace.

  std::string begins, ends;           // The names of parts of start-up.
  bool cumulative = false;            // `seconds` is the part's whole time so far, and is not added to earlier times.
  std::vector<std::string> includes;  // Other parts that are counted in the line's cumulative time, or in its memory.
  bool adds_memory = false;           // Its memory is added to the part's, as a draft model's is, and replaces nothing.
  std::string takes_free;  // This part's memory, unless a line states it, is the fall in `free` since the last line.
};

// One way to find a limit. It applies if its condition holds and `key`, if there is one, has a positive number.
struct LimitSource {
  SettingsCondition condition;    // In the file, its keys stand beside `key`.
  std::string key;                // A setting at any depth, or a figure.
  std::string at_least;           // Another of those. A smaller number is wrong, so the source does not apply.
  std::string times, divided_by;  // Two more, which may be missing.
  std::int64_t value = 1;         // This is the limit if there is no `key`, and else stands in for a missing `times`.
};

// The members are those of deployment::Limits. For each, the first source that applies gives the limit.
struct LimitSources {
  std::vector<LimitSource> max_running, kv_tokens, prefill_tokens, context, max_graph_batch, schedulers;
};

struct StartupTraits {
  std::vector<std::string> model_keys;  // The first of these settings that has a value names the model.
  SettingsCondition on_cpu;
  // The settings that a report shows, in order. Each pattern is searched for in "key=value", so that it can leave out
  // a value which says nothing.
  std::vector<Pattern> main_settings;
  LimitSources limits;
  std::vector<StartupLine> lines;  // The key is `line`.
};

void ReadTable(const TableReader& table, StartupTraits& traits);

}  // namespace stepscope::engines
