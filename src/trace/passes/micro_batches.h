#pragma once

#include <vector>

#include "trace/passes/passes.h"

// Recognises micro-batches, which run every layer more than once in a step.
namespace stepscope::passes {

// `mixers` are those of `run`, which has no sampling or token lookup between its layers. If it is several passes in a
// row, returns for each mixer the position at which a pass ends after it. Other entries are kNoRow.
std::vector<Row> FindRestarts(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits,
                              const std::vector<Range>& mixers, Range run);

// Makes a pass from its blocks. Two blocks form one layer where two micro-batches take turns.
Pass PassOfBlocks(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits, std::vector<Range> blocks);

}  // namespace stepscope::passes
