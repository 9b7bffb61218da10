// Generates traces together with the right answers, which come from the simulation and not from reading the traces.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "trace/synth/dialect.h"
#include "trace/synth/kineto.h"
#include "trace/synth/simulate.h"
#include "trace/synth/steps.h"
#include "trace/synth/synth.h"

namespace stepscope::synth {

// These figures cover the kernels and copies that are in the file, on the rank's own clock.
struct GpuTruth {
  std::int64_t events = 0;
  Nanos total_ns = 0;  // Their sum.
  Nanos busy_ns = 0;   // Their union.
  Nanos span_ns = 0;   // First start to last end.
  Nanos end_ns = 0;    // From the start of the recording.
};

struct StepTruth {
  Stage stage = Stage::kDecode;
  int batch = 0;
  int tokens = 0;
  GpuTruth gpu;      // From input preparation to sampling.
  GpuTruth forward;  // Only the model's forwards.
};

struct Truth {
  GpuTruth gpu;
  std::vector<StepTruth> steps;
  std::int64_t missing_events = 0;
  std::int64_t collectives = 0;
  Nanos transfer_ns = 0;  // The time in collectives after the group's last rank arrived.
  Nanos wait_ns = 0;      // The time in collectives before that.
};

struct RankTrace {
  int rank = 0;
  std::string file_name;  // The engine would give it this name. It may end in .gz, but `json` is never compressed.
  std::string json;
  Truth truth;
};

inline GpuTruth Measure(std::vector<Interval> times) {
  if (times.empty()) return {};
  std::sort(times.begin(), times.end(), [](Interval a, Interval b) { return a.start < b.start; });
  GpuTruth truth{.events = static_cast<std::int64_t>(times.size())};
  Nanos covered = times.front().start;
  for (const Interval time : times) {
    truth.total_ns += time.end - time.start;
    truth.busy_ns += std::max<Nanos>(0, time.end - std::max(time.start, covered));
    covered = std::max(covered, time.end);
  }
  truth.end_ns = covered;
  truth.span_ns = covered - times.front().start;
  return truth;
}

inline Truth TruthOf(const Options& options, const Timeline& timeline) {
  Truth truth;
  std::vector<Interval> all;
  std::vector<std::vector<Interval>> steps(options.steps.size()), forwards(options.steps.size());
  for (const DeviceEvent& event : timeline.events) {
    truth.missing_events += event.missing;
    if (event.missing) continue;
    all.push_back(event.time);
    steps[event.step].push_back(event.time);
    if (event.in_forward) forwards[event.step].push_back(event.time);
    if (!event.kernel.collective) continue;
    ++truth.collectives;
    truth.wait_ns += event.wait;
    truth.transfer_ns += event.time.end - event.time.start - event.wait;
  }
  truth.gpu = Measure(std::move(all));
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Step& step = options.steps[i];
    truth.steps.push_back({step.stage, step.batch, TokensOf(options, step), Measure(steps[i]), Measure(forwards[i])});
  }
  return truth;
}

inline std::vector<RankTrace> Generate(const Options& options, bool with_json = true) {
  Validate(options);
  const auto timings = TimeCollectives(options);
  std::vector<RankTrace> traces;
  traces.reserve(options.ranks());
  for (int rank = 0; rank < options.ranks(); ++rank) {
    const Timeline timeline = Record(options, rank, timings[rank]);
    traces.push_back({rank, TraceFileName(options, rank), with_json ? KinetoJson(options, rank, timeline) : "",
                      TruthOf(options, timeline)});
  }
  return traces;
}

// Leaves each `json` empty.
inline std::vector<RankTrace> WriteRunWithTruth(const Options& options, const std::filesystem::path& folder) {
  WriteRun(options, folder);
  return Generate(options, /*with_json=*/false);
}

}  // namespace stepscope::synth
