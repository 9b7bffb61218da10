// Gives programs their times. Collectives tie the ranks together, so it takes two passes: Rendezvous runs all ranks a
// step at a time and keeps only when each collective's last member arrived; with that, each rank is recorded alone.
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
  int python_parent = -1;  // Spans are known by their index.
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
  int node = -1;  // Its place in a graph.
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

struct Meeting {
  Nanos last_arrival = 0, transfer = 0;
};
// For each rank, its collectives in order.
std::vector<std::vector<Meeting>> Rendezvous(const Options& options);

// On the rank's own clock.
Timeline Record(const Options& options, int rank, const std::vector<Meeting>& meetings);
Timeline RecordCapture(const Options& options, const Program& program);

}  // namespace stepscope::synth
