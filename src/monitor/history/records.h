// What the history holds.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "base/core/units.h"

namespace stepscope::history {

enum Figure : std::uint8_t {
  kOutputTokens,
  kInputTokens,
  kRequests,
  kTtftMedian,
  kTtftTail,
  kItlMedian,
  kItlTail,
  kRunning,
  kWaiting,
  kKvCacheUsage,
  kPreemptions,
  kGpuBusy,
  kGpuMemory,
  kCpuCores,
  kCpuWait,
  kHostCpu,
  kFigureCount
};

struct Column {
  const char* name;
  const char* unit;
  bool keeps_worst = false;  // Over several seconds it is the largest, and not the mean.
};

// By Figure. They are the columns of stored tables: add to their end, with a new version.
inline constexpr std::array<Column, kFigureCount> kColumns = {{{"output_tokens_per_second", "1/s"},
                                                               {"input_tokens_per_second", "1/s"},
                                                               {"requests_per_second", "1/s"},
                                                               {"p50_first_token_seconds", "s"},
                                                               {"p99_first_token_seconds", "s", true},
                                                               {"p50_inter_token_seconds", "s"},
                                                               {"p99_inter_token_seconds", "s", true},
                                                               {"running", "requests"},
                                                               {"waiting", "requests", true},
                                                               {"kv_cache_usage", "share", true},
                                                               {"preemptions_per_second", "1/s"},
                                                               {"gpu_busy", "share"},
                                                               {"gpu_memory_bytes", "bytes", true},
                                                               {"cpu_cores", "cores"},
                                                               {"cpu_wait", "share"},
                                                               {"host_cpu", "share"}}};

struct Row {
  std::int64_t second = 0;  // Since the epoch.
  std::array<std::optional<double>, kFigureCount> figures;
};

struct Incident {
  std::int64_t run = 0;
  int number = 0;  // Within its run.
  std::string code, severity, title, evidence, action;
  Nanos start_ns = 0, end_ns = 0;  // No end is 0.
  std::string folder;              // Its name in incidents/; empty where it has none.

  bool operator==(const Incident&) const = default;
};

// One life of `stepscope run`, or the part of one between two steps of the clock.
struct Run {
  std::int64_t id = 0;
  std::string host, engine, command;
  Nanos start_ns = 0, last_ns = 0;  // Its latest record.
  std::string exit;                 // Empty while it runs, or where we were killed.

  bool operator==(const Run&) const = default;
};

}  // namespace stepscope::history
