#include "trace/runs/servers.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/numbers.h"

namespace stepscope::runs {
namespace {

namespace fs = std::filesystem;

// Each rank puts the time into its file's name when it finishes writing, which can take minutes.
constexpr std::int64_t kMaxStampSpreadSeconds = 300;

// Looks beside the traces first, and then for the model that the server names.
void FindModelConfig(ServerFiles& group) {
  Server& server = group.server;
  const std::string relative = server.model.empty() ? "" : group.folder / server.model;
  for (const std::string& name : {FindBeside(group.files[0], llm::kConfigFile).string(), relative, server.model}) {
    try {
      if (!server.model_config) server.model_config = llm::FindConfig(name, server.settings.Setting("revision"));
    } catch (const InputError& error) {
      group.warnings.push_back({"unreadable_config", error.what()});
    }
  }
}

void ReadDescription(ServerFiles& group) {
  const Folder& folder = *group.files[0].folder;
  Server& server = group.server;
  if (const fs::path path = FindBeside(group.files[0], kServerArgumentsFile); !path.empty()) {
    const Json info = ReadSmallJson(path);
    if (!info.is_object())
      group.warnings.push_back(Damage("unreadable_file", path.string() + " is not a JSON object, and was ignored."));
    server = {deployment::DescribeServer(info)};
    group.folder = path.parent_path();
  }
  if (!folder.damaged_manifest.empty()) {
    group.warnings.push_back(Damage(
        "unreadable_file", folder.damaged_manifest.string() +
                               " is not a JSON object, so the profile's traces are grouped by their folders' names."));
  }
  if (server.engine == nullptr) server.engine = engines::FindTracedEngine(folder.engine);
  if (server.model.empty()) server.model = folder.model;
  const std::string port = server.settings.Value("port");
  group.address = port.empty() ? folder.url : folder.url + ' ' + server.settings.Value("host") + ':' + port;
}

// Returns true if `test` holds for the names of two files of the same rank, one from each group.
template <typename Test>
bool ShareARank(const ServerFiles& a, const ServerFiles& b, Test test) {
  return std::ranges::find_first_of(a.files, b.files, [&](const TraceFile& x, const TraceFile& y) {
           return x.name.rank == y.name.rank && x.name.coordinates == y.name.coordinates && test(x.name, y.name);
         }) != a.files.end();
}

// One server cannot capture a rank twice in the same second. SGLang's capture id is the time.
bool WereCapturedAtOnce(const ServerFiles& a, const ServerFiles& b) {
  return ShareARank(a, b, [](const engines::FileName& x, const engines::FileName& y) {
    const auto x_time = ParseNumber<double>(x.run), y_time = ParseNumber<double>(y.run);
    return x_time && y_time ? std::abs(*x_time - *y_time) < 1 : x.run == y.run && x.time_s == y.time_s;
  });
}

bool HaveSameModelAndRole(const Server& a, const Server& b) { return ServeSameModel(a, b) && a.role == b.role; }

// `whole` is described, and `part` may not be.
bool IsPartOf(const ServerFiles& part, const ServerFiles& whole) {
  const Server& server = whole.server;
  if (part.is_described && !HaveSameModelAndRole(part.server, server)) return false;
  const engines::Engine *one = part.files[0].name.engine, *other = whole.files[0].name.engine;
  if (one != nullptr && other != nullptr && one != other) return false;
  if (AreSiblingCaptures(*part.files[0].folder, *whole.files[0].folder)) {
    if (part.is_described)
      return part.server.settings.values == server.settings.values && !WereCapturedAtOnce(part, whole);
    return server.role != deployment::ServerRole::kPrefill && server.role != deployment::ServerRole::kDecode;
  }
  const bool has_several_addresses =
      LeadingNumber<int>(server.settings.Setting("nodes")) > 1 || LeadingNumber<int>(server.settings.Setting("dp")) > 1;
  const auto of_one_capture = [](const TraceFile& a, const TraceFile& b) { return MayBeOneCapture(a.name, b.name); };
  return (!part.is_described || has_several_addresses || part.address == whole.address) &&
         std::ranges::find_first_of(part.files, whole.files, of_one_capture) != part.files.end() &&
         !ShareARank(part, whole, MayBeOneCapture);
}

// The ranks' names may have a prefix that the merged file's lacks.
void DropRepeatedMergedFiles(std::vector<TraceFile>& files) {
  const std::vector<TraceFile> all = files;
  std::erase_if(files, [&](const TraceFile& file) {
    return file.name.merged && std::ranges::any_of(all, [&](const TraceFile& other) {
             return other.name.names_rank() && other.name.run.ends_with(file.name.run);
           });
  });
}

}  // namespace

std::vector<ServerFiles> GroupByServer(const std::vector<TraceFile>& files, bool finds_model_config) {
  std::map<std::pair<bool, fs::path>, ServerFiles> by_folder;  // Described folders come first.
  for (const TraceFile& file : files) {
    const bool has_manifest = !file.folder->listed_traces.empty();
    fs::path description = FindBeside(file, kServerArgumentsFile);
    if (description.empty()) description = FindBeside(file, has_manifest ? kManifestFile : llm::kConfigFile);
    const bool is_described = !description.empty();
    const fs::path folder =
        is_described ? fs::absolute(description).lexically_normal().parent_path() : file.folder->path;
    by_folder.try_emplace({!is_described, folder}, ServerFiles{.folder = folder, .is_described = is_described})
        .first->second.files.push_back(file);
  }
  std::vector<ServerFiles> servers;
  for (auto& [key, group] : by_folder) {
    ReadDescription(group);
    if (finds_model_config) FindModelConfig(group);
    const auto whole = std::ranges::find_if(
        servers, [&part = group](const ServerFiles& server) { return !server.is_described || IsPartOf(part, server); });
    if (whole == servers.end()) {
      servers.push_back(std::move(group));
    } else {
      std::ranges::move(group.files, std::back_inserter(whole->files));
      std::ranges::move(group.warnings, std::back_inserter(whole->warnings));
    }
  }
  for (ServerFiles& server : servers) DropRepeatedMergedFiles(server.files);
  return servers;
}

bool MayBeSameServer(const ServerFiles& a, const ServerFiles& b) {
  if (!a.is_described || !b.is_described) return true;
  // Replicas in containers can report the same host and port. The URL in a manifest is the one that reached the server.
  return !a.address.empty() && a.address == b.address && HaveSameModelAndRole(a.server, b.server) &&
         (!a.files[0].folder->url.empty() || !WereCapturedAtOnce(a, b));
}

bool MayBeOneCapture(const engines::FileName& a, const engines::FileName& b) {
  return a.engine == b.engine && a.run == b.run && a.names_rank() == b.names_rank() &&
         (!a.time_s || !b.time_s || std::abs(*a.time_s - *b.time_s) <= kMaxStampSpreadSeconds);
}

}  // namespace stepscope::runs
