#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// What a mapping or graph-capture trace knows about sources, without the trace.
struct Reference {
  struct Launch {
    Row kernel = kNoRow;  // kNoRow in a capture on NVIDIA, whose launches do not name their kernels.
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
    std::optional<std::int64_t> size;  // Tokens.
    std::optional<Stage> stage;
  };

  std::string path;
  CallTree tree;
  std::vector<Kernel> kernels;
  std::vector<Pass> graphs;  // In order of capture.
  std::vector<Pass> steps;
};

Reference MakeReference(Timeline timeline, const catalog::Catalog& catalog);

// Copies and fills inside a graph can show as kernels.
bool IsCopy(const Kernel& kernel);

// A step's events in the order in which the host asked for them.
std::vector<Row> InLaunchOrder(const Timeline& timeline, const Step& step);

}  // namespace stepscope::timeline
