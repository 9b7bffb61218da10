// Reads runs through the library, for tests that look at results and not at reports.
#pragma once

#include <filesystem>

#include "tests/support/paths.h"
#include "trace/runs/read_run.h"
#include "trace/synth/synth.h"

namespace stepscope::test {

inline const catalog::Catalog& BuiltIn() {
  static const catalog::Catalog catalog = catalog::Catalog::Load();
  return catalog;
}

// Two layers, and decode steps only.
inline synth::Options SmallRun(int tensor = 1, int steps = 5) {
  return {.layers = synth::Layers(2), .steps = synth::Steps(0, steps), .tensor = tensor};
}

template <typename Reduce>
auto ReadPath(const std::filesystem::path& path, Reduce reduce, const catalog::Catalog& catalog = BuiltIn()) {
  Progress progress;
  return runs::ReadRun({.paths = {path}, .threads = 1}, catalog, progress, reduce);
}

template <typename Reduce>
auto ReadGenerated(const synth::Options& options, Reduce reduce) {
  const TemporaryFolder folder;
  synth::WriteRun(options, folder.path());
  return ReadPath(folder.path(), reduce);
}

}  // namespace stepscope::test
