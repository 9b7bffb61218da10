// The records that a history holds.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "base/core/units.h"
#include "diagnosis/vitals/vitals.h"

namespace stepscope::history {

enum Figure : std::uint8_t {
  kOutputTokens,
  kInputTokens,
  kRequests,
  kTtftMedian,
  kTtftP99,
  kItlMedian,
  kItlP99,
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
  bool keeps_maximum = false;  // When several seconds are merged, this keeps their maximum rather than their mean.
};

// These are in the order of Figure. They are the columns of stored tables, so add only at the end, and with a new
// version.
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

// One second of a run, as it is stored: the server's vitals and its use of the hardware.
struct Row {
  std::int64_t second = 0;  // Since the epoch.
  std::array<std::optional<double>, kFigureCount> figures;
};

inline Row MakeRow(std::int64_t second, const vitals::Vitals& vitals) {
  return {second,
          {vitals.output_tokens_per_second, vitals.input_tokens_per_second, vitals.requests_per_second,
           vitals.first_token.p50, vitals.first_token.p99, vitals.between_tokens.p50, vitals.between_tokens.p99,
           vitals.running, vitals.waiting, vitals.kv_cache_usage, vitals.preemptions_per_second}};
}

struct Incident {
  std::int64_t run = 0;
  int number = 0;  // Its number within its run.
  std::string code, severity, title, evidence, action;
  Nanos start_ns = 0, end_ns = 0;  // The end is 0 while it lasts.
  std::string folder;              // The name of its folder in incidents/, or "" if it has none.

  bool operator==(const Incident&) const = default;
};

// One execution of `stepscope run`, or the part of one between two changes of the system clock.
struct Run {
  std::int64_t id = 0;
  std::string host, engine, command;
  Nanos start_ns = 0, last_ns = 0;  // `last_ns` is the time of its latest record.
  std::string exit;                 // This is empty while it runs, and if the wrapper was killed.

  bool operator==(const Run&) const = default;
};

}  // namespace stepscope::history
