#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/units.h"
#include "knowledge/engines/change.h"
#include "knowledge/engines/stage.h"

namespace stepscope::findings {

// The names of these kinds appear in JSON, in stored histories and in OTLP, so they never change.
enum class Kind : std::uint8_t {
  // These are found in the steps of a trace.
  kHost,
  kSync,
  kRange,
  kGuards,
  kInput,
  kStraggler,
  kCommunication,
  kFusion,
  kLayer,
  kRoofline,
  kCopy,
  kArchitecture,
  kRate,
  kPrecision,
  kKvCache,
  kFloor,
  // These are found in a server over time.
  kEngineError,
  kEngineDown,
  kStalled,
  kNoProgress,
  kKvCacheFull,
  kKvCachePreemption,
  kQueueGrowing,
  kLatencyHigh,
  kGpuIdle,
  kGpuThrottled,
  kGpuXid,
  kGpuEcc,
  kRankLags,
  kRankIdle,
  kCpuStarved,
  kCpuThrottled,
  kHostOom,
  kRecordsDropped,
  kCollectionDisplaced,
};

constexpr auto NamesOf(Kind) {
  using enum Kind;
  return std::to_array<Named<Kind>>({{kHost, "host"},
                                     {kSync, "sync"},
                                     {kRange, "range"},
                                     {kGuards, "guards"},
                                     {kInput, "input"},
                                     {kStraggler, "straggler"},
                                     {kCommunication, "communication"},
                                     {kFusion, "fusion"},
                                     {kLayer, "layer"},
                                     {kRoofline, "roofline"},
                                     {kCopy, "copy"},
                                     {kArchitecture, "architecture"},
                                     {kRate, "rate"},
                                     {kPrecision, "precision"},
                                     {kKvCache, "kv_cache"},
                                     {kFloor, "floor"},
                                     {kEngineError, "engine_error"},
                                     {kEngineDown, "engine_down"},
                                     {kStalled, "stalled"},
                                     {kNoProgress, "no_progress"},
                                     {kKvCacheFull, "kv_cache_full"},
                                     {kKvCachePreemption, "kv_cache_preemption"},
                                     {kQueueGrowing, "queue_growing"},
                                     {kLatencyHigh, "latency_high"},
                                     {kGpuIdle, "gpu_idle"},
                                     {kGpuThrottled, "gpu_throttled"},
                                     {kGpuXid, "gpu_xid"},
                                     {kGpuEcc, "gpu_ecc"},
                                     {kRankLags, "rank_lags"},
                                     {kRankIdle, "rank_idle"},
                                     {kCpuStarved, "cpu_starved"},
                                     {kCpuThrottled, "cpu_throttled"},
                                     {kHostOom, "host_oom"},
                                     {kRecordsDropped, "records_dropped"},
                                     {kCollectionDisplaced, "collection_displaced"}});
}

// The most severe comes first.
enum class Severity : std::uint8_t { kError, kWarning, kNote };
constexpr auto NamesOf(Severity) {
  using enum Severity;
  return std::to_array<Named<Severity>>({{kError, "error"}, {kWarning, "warning"}, {kNote, "note"}});
}

// One thing that is wrong or could be better, with the evidence and what to do about it. Rules about a server, a
// request and a step all return this type, and leave the fields of the other levels empty.
struct Finding {
  Kind kind = Kind::kHost;
  Severity severity = Severity::kNote;
  std::string title, evidence, action;
  engines::Change change;  // The action as an edit of the launch command, or empty if it takes more than that.
  std::vector<std::string> kernels;  // The kernels that it is about, named as in the trace.
  // The names of the table rows that show the evidence, such as source locations, ranges, shapes or a rank.
  std::vector<std::string> rows;
  // Findings with the same kind and subject describe the same problem, in another stage or at another time.
  std::string subject;
  bool of_host_time = false;  // It rests on host time, which the profiler inflates.
  bool may_cost_accuracy = false;

  // These are set for a finding about a server over time.
  Nanos hold_ns = 0;   // The condition must last this long before the finding is shown.
  Nanos since_ns = 0;  // The condition began at this time.

  // These are set for a finding about a step, by the code that runs the rule.
  Nanos saving = 0;              // The time saved per step. No time counts in two findings' savings.
  std::vector<NamedTime> drawn;  // The parts of the step's budget that the saving comes from.
  double gain = 0;               // The saving as a share of the workload's whole time.
  bool unconfirmed = false;      // It rests on host time, and no unprofiled measurement confirms it.
  engines::Stage stage = engines::Stage::kOther;
  std::size_t trace = 0;  // The trace's index in the run.
};

// A note says what is not known or was not advised, and why. `code` is part of the JSON contract.
struct Note {
  std::string code, text;
};

}  // namespace stepscope::findings
