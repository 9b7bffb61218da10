#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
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
  kCrash,
  kEngineDown,
  kStalled,
  kNoProgress,
  kRequestLimit,
  kKvCapacity,
  kCacheEviction,
  kLongPrefill,
  kOverload,
  kQueueing,  // Requests wait, and the evidence does not show for what.
  kSlowdown,
  kGraphsMissed,
  kSpeculation,
  kHostPause,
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
                                     {kCrash, "crash"},
                                     {kEngineDown, "engine_down"},
                                     {kStalled, "stalled"},
                                     {kNoProgress, "no_progress"},
                                     {kRequestLimit, "request_limit"},
                                     {kKvCapacity, "kv_capacity"},
                                     {kCacheEviction, "cache_eviction"},
                                     {kLongPrefill, "long_prefill"},
                                     {kOverload, "overload"},
                                     {kQueueing, "queueing"},
                                     {kSlowdown, "slowdown"},
                                     {kGraphsMissed, "graphs_missed"},
                                     {kSpeculation, "speculation"},
                                     {kHostPause, "host_pause"},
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

// The most that a change can do for the tail of a latency: its 99th percentile as measured, and without the waits that
// the finding is about. A real change gains less, because it also has a cost.
struct TailBound {
  Nanos measured = 0, at_best = 0;
};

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
  bool trade_off = false;  // The action makes one figure better and another worse, so it has no gain.

  // These are set for a finding about a server over time.
  Nanos hold_ns = 0;   // The condition must last this long before the finding is shown.
  Nanos since_ns = 0;  // The condition began at this time, or 0 if that is not known.
  Nanos duration = 0;  // In saved evidence, the condition held for this long in all, or 0 if that is not known.
  std::optional<std::int64_t> requests;  // The number of requests that it harmed.
  // These are set where single requests are known, for each latency that the finding lengthens.
  std::optional<TailBound> ttft_bound, gap_bound;

  // These are set for a finding about a step, by the code that runs the rule.
  Nanos saving = 0;              // The time saved per step. No time counts in two findings' savings.
  std::vector<NamedTime> drawn;  // The parts of the step's budget that the saving comes from.
  double gain = 0;               // The saving as a share of the workload's whole time.
  bool unconfirmed = false;      // It rests on host time, and no unprofiled measurement confirms it.
  engines::Stage stage = engines::Stage::kOther;
  std::size_t trace = 0;  // The trace's index in the run.
};

// The subject of a kv_capacity finding while requests are being preempted.
inline constexpr std::string_view kPreemptionSubject = "preemption";

// Returns the `code` by which alerts and stored incidents know the finding. It is the kind's name, except that a crash
// is "engine_error", and a lack of KV capacity is "kv_cache_preemption" or "kv_cache_full", by its symptom.
std::string_view AlarmCode(const Finding& finding);
// Returns nothing for a code that this version does not have.
std::optional<Kind> KindOfAlarm(std::string_view code);

// A note says what is not known or was not advised, and why. `code` is part of the JSON contract.
struct Note {
  std::string code, text;
};

}  // namespace stepscope::findings
