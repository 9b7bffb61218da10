#include "trace/runs/references.h"

#include <algorithm>

#include "base/core/error.h"
#include "trace/timeline/build.h"

namespace stepscope::runs {

namespace {

// A name without coordinates does not tell its pipeline stage, so one rank of each host is kept to choose from.
constexpr int kRanksOfHost = 8;

// Of the files that name a rank, keeps the lowest rank's from each of the user's paths.
void KeepLowestRanks(std::vector<TraceFile>& files) {
  const auto group_of = [](const TraceFile& file) {
    const bool by_host = file.name.coordinates.empty();
    return std::tuple(file.argument, by_host, by_host ? file.name.rank.value_or(0) / kRanksOfHost : 0);
  };
  const auto place_of = [](const TraceFile& file) { return std::pair(file.name.rank, file.name.coordinates); };
  std::map<std::tuple<int, bool, int>, std::pair<std::optional<int>, engines::Coordinates>> lowest;
  for (const TraceFile& file : files) {
    if (!file.name.names_rank()) continue;
    auto& least = lowest.try_emplace(group_of(file), place_of(file)).first->second;
    least = std::min(least, place_of(file));
  }
  std::erase_if(files, [&](const TraceFile& file) {
    return file.name.names_rank() && place_of(file) != lowest.at(group_of(file));
  });
}

}  // namespace

ReferenceStore::ReferenceStore(const std::vector<TraceFile>& files, const catalog::Catalog& catalog,
                               model::ReadOptions options)
    : catalog_(catalog), options_(std::move(options)) {
  for (const TraceFile& file : files) {
    if (!file.name.frontend || file.named) files_[file.name.coordinates.pipeline.value_or(0)].push_back(file);
  }
  for (auto& [stage, group] : files_) KeepLowestRanks(group);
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
      for (const model::Trace& trace : formats::ReadTraces(file.path, options_)) {
        warnings_.insert(warnings_.end(), trace.warnings.begin(), trace.warnings.end());
        references->push_back(timeline::MakeReference(timeline::BuildTimeline(trace, catalog_), catalog_));
      }
    } catch (const InputError& error) {
      if (file.named) throw;
      warnings_.push_back(Damage("unreadable_file", error.what()));
    }
  }
  return references;
}

}  // namespace stepscope::runs
