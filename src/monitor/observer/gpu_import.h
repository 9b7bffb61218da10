#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "knowledge/catalog/catalog.h"
#include "monitor/observer/state.h"
#include "monitor/snapshot/folder.h"

namespace stepscope::observer {

// Turns the injected library's snapshots into series, with each kernel's label and category.
class GpuImporter {
 public:
  explicit GpuImporter(std::vector<std::filesystem::path> catalogs = {}) : catalog_files_(std::move(catalogs)) {}

  void Import(const std::vector<snapshot::Reading>& readings, State& state, Nanos now);

 private:
  metrics::FramePointer KernelFrame(const std::string& name);
  metrics::FramePointer PlainFrame(const std::string& name);
  metrics::FramePointer GraphFrame(const snapshot::Graph& graph, const snapshot::Figures& figures);
  void AddKernels(const snapshot::Snapshot& snapshot, const metrics::Tags& tags, metrics::Samples& out);
  void AddGraphs(const snapshot::Snapshot& snapshot, const metrics::Tags& tags, metrics::Samples& out);
  void AddTransfers(const snapshot::Snapshot& snapshot, const metrics::Tags& tags, metrics::Samples& out);
  void FindLastWork(const snapshot::Snapshot& snapshot, GpuProcess& process);

  std::vector<std::filesystem::path> catalog_files_;
  // It is loaded at the first kernel, so a host without a GPU never pays for it.
  std::optional<catalog::Catalog> catalog_;
  std::unordered_map<std::string, metrics::FramePointer> kernel_frames_, plain_frames_, graph_frames_;
  std::map<std::string, GraphContents> new_graphs_;
  struct Work {
    std::vector<std::int64_t> kernels, graphs;  // The number of launches of each.
    Nanos at_ns = 0;
    std::vector<std::string> names;
  };
  std::map<int, Work> work_;  // The key is the process id.
};

}  // namespace stepscope::observer
