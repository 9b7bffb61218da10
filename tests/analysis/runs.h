#pragma once

#include "tests/support/paths.h"
#include "trace/runs/read_run.h"
#include "trace/synth/synth.h"

namespace stepscope::test {

// Two layers, and decode steps only.
inline synth::Options SmallRun(int tensor = 1, int steps = 5) {
  return {.layers = synth::Layers(2), .steps = synth::Steps(0, steps), .tensor = tensor};
}

template <typename Reduce>
auto ReadPath(const std::filesystem::path& path, Reduce reduce) {
  static const catalog::Catalog kCatalog = catalog::Catalog::Load({});
  return runs::ReadRun({.paths = {path}, .threads = 1}, kCatalog, reduce);
}

}  // namespace stepscope::test
