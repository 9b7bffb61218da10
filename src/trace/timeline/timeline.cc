#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

catalog::KernelFacts Timeline::FactsOf(Row kernel, Row source) const {
  const Source& from = sources[source];
  return {kernels[kernel].name, from.outer_operator, from.inner_operator,
          from.module,          from.frame,          kernels[kernel].is_transfer};
}

catalog::DeviceFacts FactsOfDevice(const model::Device& device) {
  return {device.name, device.compute_major, device.compute_minor, device.sm_count, device.memory_bytes};
}

}  // namespace stepscope::timeline
