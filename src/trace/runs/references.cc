#include "trace/runs/references.h"

#include <algorithm>

#include "base/core/error.h"
#include "trace/runs/search.h"
#include "trace/timeline/build.h"

namespace stepscope::runs {

namespace {

// A name without coordinates does not give its pipeline stage, so one rank of each host is kept to choose from.
constexpr int kRanksPerHost = 8;

// Among the files that name a rank, keeps only the lowest rank's for each of the user's paths.
void KeepLowestRanks(std::vector<TraceFile>& files) {
  const auto group_of = [](const TraceFile& file) {
    const bool by_host = file.name.coordinates.empty();
    return std::tuple(file.argument, by_host, by_host ? file.name.rank.value_or(0) / kRanksPerHost : 0);
  };
  const auto place_of = [](const TraceFile& file) { return std::pair(file.name.rank, file.name.coordinates); };
  std::map<std::tuple<int, bool, int>, std::pair<std::optional<int>, engines::Coordinates>> lowest;
  for (const TraceFile& file : files) {
    if (!file.name.names_rank()) continue;
    auto& place = lowest.try_emplace(group_of(file), place_of(file)).first->second;
    place = std::min(place, place_of(file));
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

const ReferenceStore::References& ReferenceStore::ReferencesFor(const engines::FileName& name) {
  const std::lock_guard lock(mutex_);
  if (files_.empty()) return read_[0];
  auto group = files_.find(name.coordinates.pipeline.value_or(0));
  if (group == files_.end()) group = files_.begin();
  if (read_.contains(group->first)) return read_[group->first];
  References& references = read_[group->first];
  for (const TraceFile& file : group->second) {
    try {
      for (const model::Trace& trace : formats::ReadTraces(file.path, options_)) {
        warnings_.insert(warnings_.end(), trace.warnings.begin(), trace.warnings.end());
        references.push_back(timeline::MakeReference(timeline::BuildTimeline(trace, catalog_), catalog_));
      }
    } catch (const InputError& error) {
      if (file.named) throw;
      warnings_.push_back(Damage("unreadable_file", error.what()));
    }
  }
  return references;
}

std::vector<TraceFile> WithGraphCaptures(std::vector<TraceFile> mapping, const std::vector<TraceFile>& files,
                                         Archives& archives, Warnings& warnings) {
  std::set<std::string> folders;
  for (const TraceFile& file : files) {
    for (const std::string& name : CaptureFolders()) folders.insert(FindBeside(file, name));
  }
  folders.erase("");
  for (const std::string& folder : folders) {
    try {
      for (TraceFile& file : DiscoverAll({folder}, archives, warnings)) {
        const auto same = [&](const TraceFile& other) { return std::filesystem::equivalent(other.path, file.path); };
        file.argument = -1;
        if (std::ranges::none_of(mapping, same)) mapping.push_back(std::move(file));
      }
    } catch (const std::runtime_error&) {
      continue;  // The user did not ask for this folder, so it is no error if it is empty.
    }
  }
  return mapping;
}

}  // namespace stepscope::runs
