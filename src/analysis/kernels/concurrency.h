#pragma once

#include <cstddef>
#include <vector>

#include "trace/model/trace.h"
#include "trace/timeline/host_time.h"

// What runs together in a trace.
namespace stepscope::kernels {

// For how much of an event another stream of its device is busy too.
class HiddenTime {
 public:
  explicit HiddenTime(const model::Trace& trace);

  // Of its own time. Events must be given in order of start.
  Nanos Of(const model::GpuEvent& event, Nanos own);

 private:
  struct Device {
    timeline::WindowSet shared;  // When at least two of its streams are busy.
    std::size_t next = 0;        // The windows before this one are past.
  };
  std::vector<Device> devices_;
  std::vector<std::size_t> device_of_;  // For each stream.
};

// Some of the rows of trace.gpu that run beside the event on other streams, those with the longest overlap first.
std::vector<model::Row> RunningBeside(const model::Trace& trace, model::Row event);

}  // namespace stepscope::kernels
