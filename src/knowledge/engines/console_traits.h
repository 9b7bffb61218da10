#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"

// Describes how an engine's console lines look and what they mean. resources/console.toml explains the keys.
namespace stepscope::engines {

enum class Level : std::uint8_t { kInfo, kWarning, kError };
constexpr auto NamesOf(Level) {
  using enum Level;
  return std::to_array<Named<Level>>({{kInfo, "info"}, {kWarning, "warning"}, {kError, "error"}});
}

// What an error means for the engine's survival.
enum class ErrorRole : std::uint8_t {
  kOrdinary,     // The engine may keep running.
  kRequest,      // One request was refused or failed. That is never the cause of a crash.
  kFatal,        // The error ends a process, and says why.
  kConsequence,  // The error follows from another, or reports a crash without its cause.
};
constexpr auto NamesOf(ErrorRole) {
  using enum ErrorRole;
  return std::to_array<Named<ErrorRole>>(
      {{kOrdinary, "ordinary"}, {kRequest, "request"}, {kFatal, "fatal"}, {kConsequence, "consequence"}});
}

enum class ErrorClass : std::uint8_t { kEngine, kGpuOom, kCudaError, kNccl };
constexpr auto NamesOf(ErrorClass) {
  using enum ErrorClass;
  return std::to_array<Named<ErrorClass>>(
      {{kEngine, "engine"}, {kGpuOom, "gpu_oom"}, {kCudaError, "cuda_error"}, {kNccl, "nccl"}});
}

struct ConsolePrefix {
  Pattern pattern;
  bool repeats = false, no_tracebacks = false;
};

struct ConsoleRule {
  Pattern pattern;
  std::optional<Level> level;
  std::optional<ErrorRole> role;
  std::optional<ErrorClass> error_class;
  std::string advice;
  bool death = false, also_info = false;
};

struct ConsoleTraits {
  std::vector<ConsolePrefix> headers, tags, noise;
  std::vector<ConsoleRule> rules;
};

// Returns the rules that every engine shares, from resources/console.toml.
const ConsoleTraits& CommonConsole();

}  // namespace stepscope::engines
