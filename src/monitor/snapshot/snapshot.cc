#include "monitor/snapshot/snapshot.h"

namespace stepscope::snapshot {

std::string_view Name(Vendor vendor) { return vendor == Vendor::kCuda ? "cuda" : "rocm"; }

std::string_view Name(GraphTrace trace) { return trace == GraphTrace::kGraph ? "graph" : "node"; }

std::string_view Name(State state) {
  switch (state) {
    case State::kCollecting:
      return "collecting";
    case State::kYielded:
      return "yielded";
    case State::kDisplaced:
      return "displaced";
    case State::kUnavailable:
      break;
  }
  return "unavailable";
}

}  // namespace stepscope::snapshot
