#include "app/api/profiled_requests.h"

#include <filesystem>
#include <map>
#include <utility>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/json.h"

namespace stepscope::api {

std::vector<ProfiledRequests> ReadProfiledRequests(const std::vector<runs::Identity>& traces,
                                                   const SortedInputs& inputs, const runs::Archives& archives,
                                                   Warnings& warnings) {
  namespace fs = std::filesystem;
  std::map<fs::path, std::vector<std::size_t>> by_folder;
  for (std::size_t i = 0; i < traces.size(); ++i) by_folder[FolderOf(traces[i].path)].push_back(i);
  // Traces are known by their names within archives.
  std::map<fs::path, fs::path> unpacked;
  for (const fs::path& folder : inputs.trace_folders)
    unpacked[FolderOf(archives.RestoreNames(folder / "file"))] = folder;

  std::vector<ProfiledRequests> read;
  for (auto& [folder, indices] : by_folder) {
    const fs::path file = (unpacked.contains(folder) ? unpacked[folder] : folder) / latency::kProfiledRequestsFile;
    std::error_code ignored;
    if (folder.empty() || !fs::is_regular_file(file, ignored)) continue;
    const std::string name = archives.RestoreNames(file);
    try {
      latency::ProfiledLoad load = latency::ReadProfiledLoad(ParseJson(ReadFile(file)), name);
      read.push_back({name, std::move(indices), std::move(load)});
    } catch (const InputError& error) {
      warnings.push_back(Damage("unreadable_file", error.what()));
    }
  }
  return read;
}

}  // namespace stepscope::api
