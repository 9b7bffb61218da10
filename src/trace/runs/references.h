#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "trace/formats/formats.h"
#include "trace/runs/discover.h"
#include "trace/timeline/reference.h"

namespace stepscope::runs {

// Mapping and capture traces, read when a rank first needs them. Thread-safe.
class ReferenceStore {
 public:
  using References = std::deque<timeline::Reference>;

  ReferenceStore(const std::vector<TraceFile>& files, const catalog::Catalog& catalog, model::ReadOptions options);

  // Those of the same pipeline stage, from the lowest rank that has any: the ranks of a stage run the same code.
  std::shared_ptr<const References> For(const engines::FileName& name);
  const Warnings& warnings() const { return warnings_; }

 private:
  const catalog::Catalog& catalog_;
  model::ReadOptions options_;
  std::map<int, std::vector<TraceFile>> files_;  // By pipeline stage.
  std::mutex mutex_;
  std::map<int, std::shared_ptr<References>> read_;
  Warnings warnings_;
};

}  // namespace stepscope::runs
