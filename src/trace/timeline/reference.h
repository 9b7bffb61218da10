#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// The sources that a mapping trace or a graph-capture trace provides. It does not refer to the trace.
struct Reference {
  struct Launch {
    Row kernel = kNoRow;  // kNoRow in a capture on NVIDIA, where launches do not name their kernels.
    Row stack = kNoRow;
    bool is_copy = false;
  };
  struct Kernel {
    std::string name, label;
    catalog::Category category = catalog::Category::kOther;
  };
  // The launches of one captured graph, or of one step that ran eagerly.
  struct Pass {
    std::vector<Launch> launches;
    std::optional<std::int64_t> size;  // In tokens.
    std::optional<Stage> stage;
  };

  std::string path;
  CallTree tree;
  std::vector<Kernel> kernels;
  std::vector<Pass> graphs;  // In order of capture.
  std::vector<Pass> steps;
};

Reference MakeReference(Timeline timeline, const catalog::Catalog& catalog);

// Also recognises the copies and fills that appear as kernels inside a graph.
bool IsCopy(const Kernel& kernel);

// Returns a step's events in the order in which the host launched them.
std::vector<Row> InLaunchOrder(const Timeline& timeline, const Step& step);

}  // namespace stepscope::timeline
