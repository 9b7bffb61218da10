#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "trace/formats/formats.h"
#include "trace/runs/discover.h"
#include "trace/timeline/reference.h"

namespace stepscope::runs {

// Holds one server's mapping traces and graph-capture traces, and reads them when a rank first needs them. It is
// thread-safe.
class ReferenceStore {
 public:
  using References = std::deque<timeline::Reference>;

  ReferenceStore(const std::vector<TraceFile>& files, const catalog::Catalog& catalog, model::ReadOptions options);

  // Returns those of the lowest rank in the file's pipeline stage, since the ranks of a stage run the same code.
  const References& ReferencesFor(const engines::FileName& name);
  const Warnings& warnings() const { return warnings_; }

 private:
  const catalog::Catalog& catalog_;
  model::ReadOptions options_;
  std::map<int, std::vector<TraceFile>> files_;  // By pipeline stage.
  std::mutex mutex_;
  std::map<int, References> read_;
  Warnings warnings_;
};

// Returns `mapping` together with the traces in any graph-capture folder beside `files`.
std::vector<TraceFile> WithGraphCaptures(std::vector<TraceFile> mapping, const std::vector<TraceFile>& files,
                                         Archives& archives, Warnings& warnings);

}  // namespace stepscope::runs
