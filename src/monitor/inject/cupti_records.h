#pragma once

#include <cstdint>
#include <span>

#include "monitor/collect/collector.h"
#include "monitor/inject/cupti_abi.h"
#include "monitor/inject/cupti_clock.h"

namespace stepscope::inject {

// Adds a completed buffer's records to the collector's tally. Returns whether any was a kernel inside a graph.
bool CountRecords(std::span<std::uint8_t> buffer, const cupti::Functions& call, const CuptiClock& clock,
                  collect::Collector& collector);

}  // namespace stepscope::inject
