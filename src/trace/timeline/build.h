#pragma once

#include <optional>
#include <string>
#include <vector>

#include "knowledge/catalog/catalog.h"
#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

struct Reference;

// What the caller knows about a trace from flags, file names and other files.
struct Hints {
  const engines::Engine* forced_engine = nullptr;  // From --framework. It overrides the trace's content.
  // These apply where the trace's content does not show the engine or the stage.
  const engines::Engine* engine = nullptr;
  std::string engine_evidence;
  std::optional<Stage> stage;
  std::vector<const Reference*> references;
  std::string step_start;  // From --step-start: part of the name of a kernel that begins each step.
};

// Infers everything in a Timeline; phases.h lists the phases. The trace must outlive the result. Throws
// InputError if `hints.step_start` matches no kernel.
Timeline BuildTimeline(const model::Trace& trace, const catalog::Catalog& catalog, const Hints& hints = {},
                       int threads = 1);

}  // namespace stepscope::timeline
