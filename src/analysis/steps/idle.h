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
  Nanos total = 0;    // The idle time that it caused.
  Nanos blocked = 0;  // The time that the host spent in the call.
};

// Both lists are sorted by time, largest first.
struct IdleCauses {
  std::vector<timeline::HostTime> host;
  std::vector<Wait> waits;
};

// Groups the synchronisations that caused the gaps. `host` is what the host ran during the gaps.
IdleCauses FindCauses(const timeline::Timeline& timeline, const std::vector<const timeline::Gap*>& gaps,
                      std::vector<timeline::HostTime> host);

// The gaps within the periods of a stage's steps.
struct StageIdle {
  timeline::Stage stage = timeline::Stage::kOther;
  timeline::Idle total;
  IdleCauses causes;
};

struct IdleTime {
  timeline::Idle total;
  timeline::Idle between_steps;  // This is part of the total.
  Nanos extent = 0;              // From the first GPU event after start-up to the last.
  IdleCauses causes;
  std::vector<StageIdle> stages;
  bool has_stacks = false;
  bool has_launches = false;
  bool has_calls = false;  // Without calls, the trace cannot show that work was queued during a long gap.

  Nanos recorded() const { return has_calls ? extent - total.unrecorded : extent; }
};

IdleTime ExplainIdleTime(const timeline::Timeline& timeline);

}  // namespace stepscope::steps
