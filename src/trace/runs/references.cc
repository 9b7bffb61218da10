#include "trace/runs/references.h"

#include <algorithm>

namespace stepscope::runs {

ReferenceStore::ReferenceStore(const std::vector<TraceFile>& files, const catalog::Catalog& catalog,
                               kineto::ReadOptions options)
    : catalog_(catalog), options_(std::move(options)) {
  for (const TraceFile& file : files) {
    if (!file.name.frontend || file.named) files_[file.name.coordinates.pipeline.value_or(0)].push_back(file);
  }
  for (auto& [stage, group] : files_) {
    // Without coordinates a name does not tell the pipeline stage, so a few ranks are kept to choose from.
    const auto place = [](const TraceFile& file) {
      return std::pair(file.name.coordinates.empty() ? file.name.rank.value_or(0) / 8 : 0, file.name.coordinates);
    };
    std::map<std::tuple<int, int, bool>, std::pair<std::optional<int>, engines::Coordinates>> lowest;
    const auto key = [&](const TraceFile& file) {
      return std::tuple(file.argument, place(file).first, file.name.coordinates.empty());
    };
    for (const TraceFile& file : group) {
      const std::pair own(file.name.rank, file.name.coordinates);
      auto& least = lowest.try_emplace(key(file), own).first->second;
      if (file.name.names_rank() && (own < least || least == decltype(own){})) least = own;
    }
    std::erase_if(group, [&](const TraceFile& file) {
      return file.name.names_rank() && std::pair(file.name.rank, file.name.coordinates) != lowest.at(key(file));
    });
  }
}

std::shared_ptr<const ReferenceStore::References> ReferenceStore::For(const engines::FileName& name) {
  const std::lock_guard lock(mutex_);
  if (files_.empty()) return std::make_shared<References>();
  auto group = files_.find(name.coordinates.pipeline.value_or(0));
  if (group == files_.end()) group = files_.begin();
  std::shared_ptr<References>& references = read_[group->first];
  if (references != nullptr) return references;
  references = std::make_shared<References>();
  for (const TraceFile& file : group->second) {
    try {
      for (const model::Trace& trace : kineto::ReadTraceFile(file.path, options_)) {
        warnings_.insert(warnings_.end(), trace.warnings.begin(), trace.warnings.end());
        references->push_back(timeline::MakeReference(trace, catalog_));
      }
    } catch (const InputError& error) {
      if (file.named) throw;
      warnings_.push_back({"unreadable_file", error.what()});
    }
  }
  return references;
}

}  // namespace stepscope::runs
