// Turns programs into timed events. Collectives tie the ranks together, so this takes two passes. TimeCollectives runs
// all ranks a step at a time, and keeps only the time at which each collective's last member arrived. With those times,
// Record can simulate each rank by itself, so that only one rank's events are in memory at once.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "trace/synth/program.h"

namespace stepscope::synth {

struct Interval {
  Nanos start = 0, end = 0;
};

struct HostSpan {
  SpanKind kind = SpanKind::kFrame;
  std::string name, detail;
  Interval time;
  int python_parent = -1;  // An index into the timeline's spans.
  std::shared_ptr<const Collective> collective;
};

struct HostCall {
  std::string name;
  Interval time;
  int owner = -1;  // The innermost operator.
  bool launches = false;
  std::string kernel_name;
};

struct DeviceEvent {
  Kernel kernel;
  Interval time;
  int call = 0;
  int step = 0;
  int node = -1;  // Its position in a graph, or -1.
  bool side_stream = false, in_forward = false, missing = false;
  Nanos wait = 0;
};

// Times count from the start of the recording.
struct Timeline {
  std::vector<HostSpan> spans;
  std::vector<HostCall> calls;
  std::vector<DeviceEvent> events;
  Interval window;
};

struct CollectiveTiming {
  Nanos last_arrival = 0, transfer = 0;
};
// Returns the timing of each rank's collectives, in order.
std::vector<std::vector<CollectiveTiming>> TimeCollectives(const Options& options);

// The times are on the rank's own clock.
Timeline Record(const Options& options, int rank, const std::vector<CollectiveTiming>& timings);
Timeline RecordCapture(const Options& options, const Program& program);

}  // namespace stepscope::synth
