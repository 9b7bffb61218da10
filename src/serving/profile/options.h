#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "serving/accuracy/evaluation.h"
#include "serving/bench/benchmark.h"
#include "serving/server/server.h"

namespace stepscope::profile {

// What the engine's profiler is asked for. Each engine is sent the part that it accepts.
struct ProfilerOptions {
  int num_steps = 5;  // 0 records until we stop the profiler.
  int start_step = 0;
  bool one_step_per_request = false;  // Each request is one step, and the server is idle between requests.
  bool by_stage = false;
  bool merge = false;
  bool detailed_annotations = false;
  std::string prefix;
  std::vector<std::string> activities;  // Empty means CPU and GPU.
  std::optional<bool> with_stack;       // Both are on unless they are turned off.
  std::optional<bool> record_shapes;
};

// The requests that the server handles while it is profiled.
enum class TrafficKind { kBoth, kPrefill, kDecode, kBench, kProbe, kNone };
constexpr auto NamesOf(TrafficKind) {
  using enum TrafficKind;
  return std::to_array<Named<TrafficKind>>({{kBoth, "both"},
                                            {kPrefill, "prefill"},
                                            {kDecode, "decode"},
                                            {kBench, "bench"},
                                            {kProbe, "legacy"},
                                            {kNone, "none"}});
}

struct Lengths {
  std::optional<int> input;
  std::optional<int> output;
};

// The requests of TrafficKind::kProbe.
struct Probe {
  int requests = 1;
  std::string prompt = "Explain, step by step and at length, how a bicycle works.";
  int max_new_tokens = 64;
  double delay_s = 0;
};

// One of the two servers of a pair.
struct PairServer {
  std::string url;
  std::string output_dir;
  std::string prefix;
};

struct ProfileOptions {
  server::Connection connection;     // Its URL may be empty if there is a command.
  std::vector<std::string> command;  // The launch command, or empty for a running server.
  PairServer mapping;
  PairServer formal;

  std::optional<accuracy::EvaluationOptions> evaluation;  // If empty, the accuracy check is skipped.

  TrafficKind traffic = TrafficKind::kBoth;
  int warmup_steps = 10;
  Lengths prefill;
  Lengths decode;
  Probe probe;
  bench::BenchOptions bench;  // Its client options apply to every kind of traffic.

  ProfilerOptions profiler;
  std::string tool;                     // "nsys" or "rocprofv3"; empty for the engine's torch profiler.
  std::optional<double> start_after_s;  // The time from the launch until rocprofv3's timed window opens.
  double duration_s = 0;
  std::function<bool()> until_enter;  // If set, the recording lasts until this returns true.

  std::string output_dir;
  std::string server_trace_dir;
  std::vector<std::string> path_maps;  // "SERVER=LOCAL"

  double capture_timeout_s = 600;
  double stop_timeout_s = 600;
  std::optional<double> trace_timeout_s;
  double shutdown_timeout_s = 10;

  bool IsTimed() const { return duration_s > 0 || until_enter; }
};

struct TraceCheck {
  bool whole = false;
  int world_size = 0;  // The number of ranks that the trace states, or 0.
};

// Checks the files that an engine writes. The trace readers are in the offline wing, so the caller supplies these.
struct TraceFormats {
  std::function<bool(const std::filesystem::path&)> is_trace;
  std::function<TraceCheck(const std::filesystem::path&)> check;
};

}  // namespace stepscope::profile
