#pragma once

#include <cstdint>
#include <optional>

#include "analysis/kernels/tables.h"
#include "analysis/layers/layers.h"
#include "analysis/roofline/roofline.h"
#include "analysis/steps/steps.h"
#include "trace/runs/run.h"

namespace stepscope::floors {

// What the user says of the decode steps, for where the trace is silent.
struct Lengths {
  std::optional<std::int64_t> batch, context;
  std::optional<std::int64_t> prompt;  // Of a typical request, which its context is never shorter than.
};

// All that is known of one trace, besides the model's config.
struct Evidence {
  const runs::Identity& identity;
  const runs::ServerArguments& arguments;
  const engines::Engine* engine = nullptr;
  int ranks = 1;  // In the run, with those whose traces are missing.
  const kernels::Result& tables;
  const steps::Steps& steps;
  const layers::Result& layers;
  const roofline::Result& roofline;
  const runs::Unprofiled* load = nullptr;  // The same load without the profiler, if any.
  Lengths given;
};

}  // namespace stepscope::floors
