#pragma once

#include <cstddef>

#include "base/core/json.h"
#include "base/render/document.h"

namespace stepscope::top {

struct ViewOptions {
  std::size_t rows = 10;    // This limit applies to each table.
  bool tracebacks = false;  // Show the root cause's traceback, and wrap long messages.
};

// Lays out a /signals document: first what is wrong, and then the engine, GPUs, kernels, errors and processes.
render::Document MakeView(const Json& signals, const ViewOptions& options);

}  // namespace stepscope::top
