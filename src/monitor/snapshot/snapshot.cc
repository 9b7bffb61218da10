#include "monitor/snapshot/snapshot.h"

namespace stepscope::snapshot {

std::string_view Name(Vendor vendor) {
  return vendor == Vendor::kCuda ? "cuda" : vendor == Vendor::kRocm ? "rocm" : "";
}

std::string_view Name(GraphTrace trace) {
  return trace == GraphTrace::kGraph ? "graph" : trace == GraphTrace::kNode ? "node" : "";
}

std::string_view Name(State state) {
  switch (state) {
    case State::kCollecting:
      return "collecting";
    case State::kYielded:
      return "yielded";
    case State::kDisplaced:
      return "displaced";
    case State::kUnavailable:
      return "unavailable";
  }
  return "";
}

}  // namespace stepscope::snapshot
