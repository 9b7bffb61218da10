#pragma once

#include <string>
#include <vector>

#include "trace/timeline/host_time.h"

namespace stepscope::steps {

// A synchronisation that left the device without work.
struct Wait {
  std::string call;           // "cudaStreamSynchronize"
  std::string operator_name;  // "aten::_local_scalar_dense"
  std::string location;
  std::int64_t count = 0;
  Nanos total = 0;  // The idle time that it caused, not how long it blocked.
};

// Largest first.
struct IdleCauses {
  std::vector<timeline::HostTime> host;
  std::vector<Wait> waits;
};

// The gaps that a stage could do without: those within its steps, and those between two decode steps, when requests
// are in flight. Before any other step the server may simply have had nothing to do.
struct StageIdle {
  timeline::Stage stage = timeline::Stage::kOther;
  timeline::Idle per_step;    // Medians, so that one stall does not speak for all steps.
  Nanos host_in_forward = 0;  // The median part of `per_step.host` between the forward pass's own launches.
  // Its only step is the recording's first, and a few long stalls make most of its host time. The profiler's start and
  // kernels that are loaded on first use do that.
  bool may_be_warm_up = false;
  IdleCauses causes;  // Over all its steps.
};

struct IdleTime {
  timeline::Idle total;
  timeline::Idle between_steps;  // Part of the total.
  Nanos extent = 0;              // From the first GPU event to the last.
  IdleCauses causes;
  std::vector<StageIdle> stages;
  bool has_stacks = false;
  bool has_launches = false;

  Nanos recorded() const { return extent - total.unrecorded; }
};

IdleTime ExplainIdleTime(const timeline::Timeline& timeline);

}  // namespace stepscope::steps
