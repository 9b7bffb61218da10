#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/core/warning.h"
#include "diagnosis/latency/profiled.h"
#include "trace/runs/run.h"

namespace stepscope::exporter {

// One table of requests. The members of ProfiledLoad are set only if `traces` is not empty.
struct Load : latency::ProfiledLoad {
  std::string path;
  std::vector<std::size_t> traces;  // The indices of the traces that `profile` recorded while these requests ran.
  bool profiled = false;            // A profiler distorted its times, or some of them.
  std::string name;                 // It is empty unless its server has several loads.
  // The exporter sets these.
  Nanos shift = 0;          // Adding this to its times gives the export's times.
  bool same_clock = false;  // It is placed by the wall clock. Otherwise it starts when the export does.

  bool has_traces() const { return !traces.empty(); }
  bool IsCutOff(std::size_t request) const { return has_traces() && cut_off[request]; }
};

// Returns the requests to export beside the traces that were read.
using LoadReader = std::function<std::vector<Load>(const std::vector<runs::Identity>&, Warnings&)>;

}  // namespace stepscope::exporter
