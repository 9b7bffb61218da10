#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace stepscope::logs {

enum class Stream { kStdout, kStderr, kExit, kDevice };
enum class Level { kInfo, kWarning, kError };

// What an error says about the engine's life.
enum class Role {
  kOrdinary,     // The engine may well go on: a refused request, say.
  kFatal,        // A fault that ends a process, and says why.
  kConsequence,  // Follows from another fault, or reports a death without its reason.
};

std::string_view NameOf(Stream stream);  // "stdout", "stderr", "exit", "device"
std::string_view NameOf(Level level);    // "info", "warning", "error"

// One warning or error, with all its repeats. The texts are valid UTF-8, and those of its first occurrence.
struct Entry {
  Level level = Level::kError;
  Role role = Role::kOrdinary;
  Stream stream = Stream::kStderr;
  std::string message;      // One line: the exception where there is a traceback, else the first line.
  std::string detail;       // Every line without its prefixes, tracebacks whole. Empty where `message` is all.
  std::string error_class;  // gpu_oom, cuda_error, nccl or engine. Empty for a warning.
  std::string advice;       // Empty where we know of none.
  std::string logger;       // Such as "core.py:948".
  std::optional<int> pid;
  std::vector<std::string> processes;  // Who said it, such as "TP0" or "Worker_TP2", in order of appearance.
  std::int64_t count = 1;
  Nanos first_ns = 0;
  Nanos last_ns = 0;
  // Places among all occurrences of all entries: clocks are too coarse to order the lines of a crash.
  std::int64_t first_order = 0;
  std::int64_t last_order = 0;
  std::int64_t id = 0;  // Stays the same as repeats are folded in.
};

// For a terminal: who said what, how often, the detail (its last `detail_lines` lines) and the advice.
std::string Describe(const Entry& entry, std::size_t detail_lines = 40);

}  // namespace stepscope::logs
