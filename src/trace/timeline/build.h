#pragma once

#include <optional>
#include <string>
#include <vector>

#include "knowledge/catalog/catalog.h"
#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

struct Reference;

struct Hints {
  const engines::Engine* forced_engine = nullptr;
  // For where the trace's content is silent.
  const engines::Engine* engine = nullptr;
  std::string engine_evidence;
  std::optional<Stage> stage;
  std::vector<const Reference*> references;
};

// The trace must outlive the result.
Timeline BuildTimeline(const model::Trace& trace, const catalog::Catalog& catalog, const Hints& hints = {},
                       int threads = 1);

}  // namespace stepscope::timeline
