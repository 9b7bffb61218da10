#pragma once

#include <vector>

#include "trace/model/trace.h"

namespace stepscope::kernels {

// What runs together in a trace. Events are rows of trace.gpu.
class Concurrency {
 public:
  explicit Concurrency(const model::Trace& trace);

  // For how much of the event another stream of its device is busy too.
  Nanos Hidden(model::Row event) const { return hidden_[event]; }
  // Its neighbours on its stream, or kNoRow.
  model::Row Previous(model::Row event) const { return previous_[event]; }
  model::Row Next(model::Row event) const { return next_[event]; }
  // Some of the events that run beside it on other streams, those with the longest overlap first.
  std::vector<model::Row> Beside(model::Row event) const;

 private:
  const model::Trace& trace_;
  std::vector<Nanos> hidden_;
  std::vector<model::Row> previous_, next_;
};

}  // namespace stepscope::kernels
