#pragma once

#include <cstddef>

#include "base/core/json.h"
#include "base/render/document.h"

namespace stepscope::top {

struct ViewOptions {
  std::size_t rows = 10;    // For each table.
  bool tracebacks = false;  // Show the root cause's.
};

// One page about a /signals document: what is wrong, then the engine, GPUs, kernels, processes and errors.
render::Document ViewOf(const Json& signals, const ViewOptions& options);

}  // namespace stepscope::top
