#include "trace/runs/discover.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/core/error.h"
#include "base/core/pattern.h"
#include "base/core/units.h"
#include "base/io/archive.h"
#include "trace/formats/formats.h"
#include "trace/runs/search.h"

namespace stepscope::runs {
namespace {

namespace fs = std::filesystem;

// Files of one server whose names say that they were captured together.
struct FileSet {
  const ServerFiles* server = nullptr;
  std::vector<TraceFile> files;

  const Folder& folder() const { return *files[0].folder; }
};

using FolderCache = std::map<fs::path, std::shared_ptr<const Folder>>;

// `parent_has_settings` says that the folder above the file's own has a server_args.json and no trace.
TraceFile DescribeFile(const fs::path& path, FolderCache& folders, bool parent_has_settings) {
  std::error_code ignored;
  const fs::path parent = fs::absolute(path, ignored).lexically_normal().parent_path();
  if (!folders.contains(parent))
    folders[parent] = std::make_shared<Folder>(DescribeFolder(parent, parent_has_settings));
  return {.path = path,
          .folder = folders[parent],
          .name = engines::ParseFileName(path.filename().string()),
          .bytes = fs::is_regular_file(path, ignored) ? static_cast<std::int64_t>(fs::file_size(path, ignored)) : 0,
          .modified = fs::last_write_time(path, ignored)};
}

std::vector<TraceFile> DescribeFiles(const Search& search) {
  std::vector<TraceFile> files;
  files.reserve(search.traces.size());
  FolderCache folders;
  for (const fs::path& file : search.traces)
    files.push_back(DescribeFile(file, folders, search.settings_folders.contains(file.parent_path().parent_path())));
  std::ranges::sort(files, {},
                    [](const TraceFile& file) { return std::tie(file.folder->path, file.name.time_s, file.path); });
  return files;
}

bool IsListed(const TraceFile& file) { return file.folder->listed_traces.contains(file.path.filename()); }

// Files with such names are told apart by their content, once they have been read.
bool IsUninformative(const engines::FileName& name) { return !name.names_rank() && name.engine == nullptr; }

// Returns each file's rank, or nothing unless all are of one world and no rank is in two folders.
std::vector<int> RanksOfDisjointFolders(const std::vector<TraceFile*>& files) {
  std::vector<int> ranks;
  std::map<int, const Folder*> homes;
  std::optional<int> world_size;
  for (const TraceFile* file : files) {
    const std::optional<formats::StatedRank> stated = formats::PeekRank(file->path);
    if (!stated || stated->world_size != world_size.value_or(stated->world_size)) return {};
    if (homes.emplace(stated->rank, file->folder.get()).first->second != file->folder.get()) return {};
    world_size = stated->world_size;
    ranks.push_back(stated->rank);
  }
  return ranks;
}

// Some programs give each rank or host a numbered folder, and leave the rank out of the file's name. If the content of
// such folders shows different ranks of one world, their files are treated as if their names stated the rank.
void NameRanksOfNumberedFolders(std::vector<TraceFile>& files) {
  std::map<fs::path, std::vector<TraceFile*>> families;
  for (TraceFile& file : files) {
    if (!IsUninformative(file.name) || !file.folder->load.empty() || IsListed(file)) continue;
    std::string family = file.folder->path.filename();
    std::erase_if(family, [](char c) { return c >= '0' && c <= '9'; });
    families[file.folder->path.parent_path() / family].push_back(&file);
  }
  int number = 0;
  for (const auto& [family, members] : families) {
    const auto in_first = [first = members.front()](const TraceFile* file) { return file->folder == first->folder; };
    if (std::ranges::all_of(members, in_first)) continue;
    const std::vector<int> ranks = RanksOfDisjointFolders(members);
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      members[i]->name.rank = ranks[i];
      members[i]->name.run = fmt::format("folders {}", number);
    }
    ++number;
  }
}

bool CanJoin(const FileSet& set, const engines::FileName& name) {
  const auto is_duplicate = [&](const TraceFile& other) {
    return other.name.rank == name.rank && other.name.coordinates == name.coordinates &&
           other.name.stage == name.stage && other.name.merged == name.merged;
  };
  return MayBeOneCapture(set.files[0].name, name) &&
         (IsUninformative(name) || std::ranges::none_of(set.files, is_duplicate));
}

// Each file joins the set that can take it and is nearest in folder and time, or starts a new set.
void AddFileSets(const ServerFiles& server, std::vector<FileSet>& sets) {
  // This index of the sets that a file could join at all keeps the time linear for many unrelated files.
  std::map<std::tuple<const engines::Engine*, std::string, fs::path>, std::vector<std::size_t>> similar;
  for (const TraceFile& file : server.files) {
    const auto distance = [&](const FileSet& set) {
      return std::pair(set.files.back().folder->path != file.folder->path,
                       std::abs(set.files.back().name.time_s.value_or(0) - file.name.time_s.value_or(0)));
    };
    auto& candidates = similar[{file.name.engine, file.name.run, IsUninformative(file.name) ? file.folder->path : ""}];
    FileSet* nearest = nullptr;
    for (const std::size_t index : candidates) {
      FileSet& set = sets[index];
      if (CanJoin(set, file.name) && (nearest == nullptr || distance(set) <= distance(*nearest))) nearest = &set;
    }
    if (nearest == nullptr) candidates.push_back(sets.size());
    (nearest != nullptr ? *nearest : sets.emplace_back(FileSet{&server})).files.push_back(file);
  }
}

// Copying resets modification times, so the times in the file names are used first if every set has one.
void SortNewestFirst(std::vector<FileSet>& sets) {
  const auto stamp = [](const FileSet& set) -> std::string {
    static const Pattern kEpoch(R"((?P<time>\d{10}(\.\d+)?|\d{8}-\d{6}))");
    if (set.files[0].name.time_s) return std::to_string(*set.files[0].name.time_s);
    const auto groups = kEpoch.Match(set.files[0].name.run);
    return groups ? groups->at("time") : "";
  };
  const bool stamped = std::ranges::none_of(sets, &std::string::empty, stamp);
  std::ranges::sort(sets, std::greater(), [&](const FileSet& set) {
    const auto latest = std::ranges::max_element(set.files, {}, &TraceFile::modified);
    return std::tuple(stamped ? stamp(set) : "", latest->modified, set.files[0].path);
  });
}

// Decides whether `set` is part of the same run as the newer sets that have been chosen. A manifest says which sets a
// server's run has. Without one, a server keeps its newest set and the newest of each sibling folder.
bool IsInNewestRun(const FileSet& set, const std::vector<FileSet>& chosen, bool reads_all_servers) {
  const auto any_chosen = [&](auto test) { return std::ranges::any_of(chosen, test); };
  const bool server_is_chosen = any_chosen([&](const FileSet& other) { return other.server == set.server; });
  if (std::ranges::any_of(set.files, IsListed)) {
    if (server_is_chosen) return true;
  } else if (std::ranges::any_of(set.server->files, IsListed) ||
             any_chosen([&](const FileSet& other) { return other.folder().path == set.folder().path; })) {
    return false;
  }
  return any_chosen([&](const FileSet& other) { return AreSiblingCaptures(other.folder(), set.folder()); }) ||
         (!server_is_chosen && !any_chosen([&](const FileSet& other) {
           return !reads_all_servers || MayBeSameServer(*other.server, *set.server);
         }));
}

std::vector<TraceFile> FindNewestRun(const fs::path& folder, const Request& request, Archives& archives,
                                     RunFacts& run) {
  const Search search = SearchForTraces(folder, /*with_captures=*/false, archives, run.warnings);
  if (request.only.empty()) std::ranges::copy(search.omissions, std::back_inserter(run.warnings));
  std::vector<TraceFile> files = DescribeFiles(search);
  const auto drop_unless_all = [&](auto unwanted) {
    if (!std::ranges::all_of(files, unwanted)) std::erase_if(files, unwanted);
  };
  drop_unless_all([&](const TraceFile& file) { return !request.only.contains(archives.RestoreNames(file.path)); });
  drop_unless_all([](const TraceFile& file) { return file.name.frontend; });
  drop_unless_all([](const TraceFile& file) { return file.folder->is_mapping; });
  NameRanksOfNumberedFolders(files);
  const std::vector<ServerFiles> servers = GroupByServer(files, request.finds_model_config);
  std::vector<FileSet> sets, chosen, older;
  for (const ServerFiles& server : servers) AddFileSets(server, sets);
  SortNewestFirst(sets);
  for (FileSet& set : sets)
    (IsInNewestRun(set, chosen, request.reads_all_servers) ? chosen : older).push_back(std::move(set));

  for (const FileSet& set : older) {
    for (const TraceFile& file : set.files) run.other_runs.insert(file.path);
  }
  if (!older.empty()) {
    run.warnings.push_back(
        {"several_runs",
         fmt::format("{} holds several runs. Reading the newest ({}) and ignoring {}, such as {}. "
                     "To read another, pass its folder or files. To report on several, name each of them.",
                     folder.string(), chosen[0].files[0].path.string(), FormatCount(std::ssize(older), "other"),
                     older[0].files[0].path.string()),
         std::ssize(older)});
  }
  files.clear();
  for (const FileSet& set : chosen) files.insert(files.end(), set.files.begin(), set.files.end());
  return files;
}

// Replaces each folder or archive among the paths by the files that `list_folder` returns, and drops duplicates.
template <typename ListFolder>
std::vector<TraceFile> ExpandPaths(const std::vector<std::string>& paths, ListFolder list_folder) {
  std::vector<TraceFile> files;
  std::set<fs::path> seen;
  FolderCache folders;
  for (int argument = 0; argument < std::ssize(paths); ++argument) {
    const fs::path path = paths[argument];
    std::error_code error;
    if (path != "-" && !fs::exists(path, error)) {
      const std::string link = DescribeDanglingLink(path);
      if (error)
        throw InputError(fmt::format("cannot read {}: {}. Check its folders.", path.string(), error.message()));
      throw InputError((link.empty() ? path.string() + " does not exist." : link) +
                       " Check the path, or pass the folder that holds the file.");
    }
    const bool holds_files = fs::is_directory(path, error) || (path != "-" && io::IsArchive(path));
    for (TraceFile& file : holds_files ? list_folder(path) : std::vector{DescribeFile(path, folders, false)}) {
      file.argument = argument;
      file.named = !holds_files;
      const fs::path real = fs::canonical(file.path, error);
      if (seen.insert(error ? file.path : real).second) files.push_back(std::move(file));
    }
  }
  return files;
}

}  // namespace

void NameServers(std::vector<ServerFiles>& servers, const Archives& archives) {
  const auto path_of = [&](const ServerFiles& group) {
    return fs::absolute(archives.RestoreNames(group.folder.empty() ? "." : group.folder) + "/")
        .lexically_normal()
        .parent_path();
  };
  fs::path common = path_of(servers[0]).parent_path();
  for (const ServerFiles& group : servers) {
    const fs::path parent = path_of(group).parent_path();
    while (std::ranges::mismatch(common, parent).in1 != common.end()) common = common.parent_path();
  }
  for (ServerFiles& group : servers)
    group.server.name = servers.size() == 1 ? "server" : path_of(group).lexically_relative(common);
}

std::vector<ServerFiles> DiscoverServers(const Request& request, Archives& archives, RunFacts& run) {
  const auto newest_run = [&](const fs::path& folder) { return FindNewestRun(folder, request, archives, run); };
  return GroupByServer(ExpandPaths(request.paths, newest_run), request.finds_model_config);
}

std::vector<TraceFile> DiscoverAll(const std::vector<std::string>& paths, Archives& archives, Warnings& warnings) {
  return ExpandPaths(paths, [&](const fs::path& folder) {
    return DescribeFiles(SearchForTraces(folder, /*with_captures=*/true, archives, warnings));
  });
}

}  // namespace stepscope::runs
