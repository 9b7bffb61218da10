#pragma once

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
  int num_steps = 5;  // 0: until we stop it.
  int start_step = 0;
  bool lone_steps = false;  // Each request is one step, and the server is idle between them.
  bool by_stage = false;
  bool merge = false;
  bool detailed_annotations = false;
  std::string prefix;
  std::vector<std::string> activities;  // Empty: CPU and GPU.
  std::optional<bool> with_stack;       // Both are on unless they are turned off.
  std::optional<bool> record_shapes;
};

// What the server does while it is profiled.
enum class Workload { kBoth, kPrefill, kDecode, kBench, kProbe, kNone };
constexpr auto NamesOf(Workload) {
  using enum Workload;
  return std::to_array<Named<Workload>>({{kBoth, "both"},
                                         {kPrefill, "prefill"},
                                         {kDecode, "decode"},
                                         {kBench, "bench"},
                                         {kBench, "benchmark"},
                                         {kProbe, "legacy"},
                                         {kNone, "none"}});
}

struct Lengths {
  std::optional<int> input;
  std::optional<int> output;
};

// The requests of Workload::kProbe.
struct Probe {
  int requests = 1;
  std::string prompt = "Explain, step by step and at length, how a bicycle works.";
  int max_new_tokens = 64;
  double delay_s = 0;
};

// One of the two servers of a pair.
struct Side {
  std::string url;
  std::string output_dir;
  std::string prefix;
};

struct ProfileOptions {
  server::Connection connection;     // Its URL may be empty where there is a command.
  std::vector<std::string> command;  // Empty for a server that is running.
  Side mapping;
  Side formal;

  std::optional<accuracy::EvaluationOptions> evaluation;  // Nothing skips the check.

  Workload workload = Workload::kBoth;
  int warmup_steps = 10;
  Lengths prefill;
  Lengths decode;
  Probe probe;
  bench::BenchOptions bench;  // Its client options hold for every workload.

  ProfilerOptions profiler;
  std::string tool;                     // "nsys" or "rocprofv3"; empty for the engine's torch profiler.
  std::optional<double> start_after_s;  // From the launch to a window that only time can open.
  double duration_s = 0;
  std::function<bool()> until_enter;  // Where set, the capture lasts until it says that Enter was pressed.

  std::string output_dir;
  std::string server_trace_dir;
  std::vector<std::string> path_maps;  // "SERVER=LOCAL"

  double capture_timeout_s = 600;
  double stop_timeout_s = 600;
  std::optional<double> trace_timeout_s;
  double shutdown_timeout_s = 10;
};

}  // namespace stepscope::profile
