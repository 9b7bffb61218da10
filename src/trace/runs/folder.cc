#include "trace/runs/folder.h"

#include <span>
#include <vector>

#include "base/core/json.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/io/byte_source.h"
#include "knowledge/llm/files.h"
#include "trace/runs/run.h"

namespace stepscope::runs {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMaxJsonBytes = 16 << 20;
// `profile` puts no trace more than this many folders below its manifest.
constexpr int kMaxManifestDistance = 4;

// `profile` names a capture's folder prefill, decode, concurrency-8, rate-2.5 or concurrency-8-rate-2.5.
void ParseCaptureName(const std::string& name, Folder& folder) {
  static const Pattern kLoad(R"(^(concurrency|rate)-(\d|inf$))");
  if (name == "prefill" || name == "decode") folder.stage = engines::ParseStage(name);
  if (kLoad.FoundIn(name))
    folder.load = Replaced(Replaced(Replaced(name, "-rate-", ", rate "), "rate-", "rate "), "y-", "y ");
}

// Returns the names of the capture's traces that are in `folder`. A trace counts if the manifest has it there, or if it
// is gone from the manifest's path and `folder` has a file of its name, perhaps decompressed.
std::set<std::string> FindListedTraces(const Json& capture, const fs::path& base, const fs::path& folder) {
  std::set<std::string> names;
  std::error_code ignored;
  for (const Json& entry : Member(capture, "traces")) {
    const fs::path listed = (base / (entry.is_string() ? entry.get<std::string>() : "")).lexically_normal();
    if (listed.parent_path() != folder && fs::exists(listed, ignored)) continue;
    for (const fs::path& name : {listed.filename(), listed.stem()}) {
      if (fs::is_regular_file(folder / name, ignored)) names.insert(name);
    }
  }
  return names;
}

// Returns nothing unless the manifest, which is in `base`, lists traces that are in `path`.
std::optional<Folder> DescribeFromManifest(const Json& manifest, const fs::path& base, const fs::path& path) {
  if (!TextAt(manifest, "schema").starts_with("stepscope.manifest/")) return std::nullopt;
  std::vector<Folder> matches;
  for (const bool is_mapping : {false, true}) {
    const Json& server = Member(manifest, is_mapping ? "mapping_server" : "server");
    for (const Json& capture : Member(server, "captures")) {
      Folder folder{.path = path,
                    .top = base,
                    .listed_traces = FindListedTraces(capture, base, path),
                    .url = TextAt(server, "url"),
                    .engine = TextAt(server, "engine"),
                    .model = TextAt(server, "model"),
                    .is_mapping = is_mapping};
      ParseCaptureName(fs::path(TextAt(capture, "folder")).filename(), folder);
      if (!folder.listed_traces.empty()) matches.push_back(std::move(folder));
    }
  }
  if (matches.empty()) return std::nullopt;
  // A folder fits several captures if their traces were moved into it, or if it was renamed and the engine gives every
  // capture's files the same names.
  for (Folder& other : std::span(matches).subspan(1)) {
    matches[0].stage.reset();
    if (!matches[0].load.empty()) {
      matches[0].load = path.filename();
    } else if (other.is_mapping == matches[0].is_mapping) {
      matches[0].listed_traces.merge(other.listed_traces);
    }
  }
  return matches[0];
}

bool Holds(const fs::path& folder, const char* name) {
  std::error_code ignored;
  return fs::exists(folder / name, ignored);
}

}  // namespace

Folder DescribeFolder(const fs::path& path, bool parent_has_settings) {
  Folder folder{.path = path};
  fs::path base = path;
  for (int distance = 0; distance <= kMaxManifestDistance; ++distance, base = base.parent_path()) {
    if (!Holds(base, kManifestFile)) continue;
    const Json manifest = ReadSmallJson(base / kManifestFile);
    if (std::optional<Folder> listed = DescribeFromManifest(manifest, base, path)) return *listed;
    // Other programs use the same file name, so only one beside a profile's other files counts as damaged.
    if (!manifest.is_object() && (Holds(base, kServerArgumentsFile) || Holds(base / "formal", kServerArgumentsFile)))
      folder.damaged_manifest = base / kManifestFile;
  }
  ParseCaptureName(path.filename(), folder);
  const bool inherits = parent_has_settings && !Holds(path, kServerArgumentsFile) && !Holds(path, llm::kConfigFile);
  folder.top = inherits || folder.stage || !folder.load.empty() ? path.parent_path() : path;
  return folder;
}

bool AreSiblingCaptures(const Folder& a, const Folder& b) {
  return a.path != b.path && a.path.parent_path() == b.path.parent_path() &&
         ((a.stage && b.stage) || (!a.load.empty() && !b.load.empty()));
}

fs::path FindBeside(const TraceFile& file, std::string_view name) {
  std::error_code ignored;
  if (!fs::is_regular_file(file.path, ignored)) return {};
  if (fs::exists(file.path.parent_path() / name, ignored)) return file.path.parent_path() / name;
  for (fs::path folder = file.folder->path; folder != file.folder->top;) {
    folder = folder.parent_path();
    if (fs::exists(folder / name, ignored)) return folder / name;
  }
  return {};
}

Json ReadSmallJson(const fs::path& path) {
  std::error_code error;
  if (fs::file_size(path, error) > kMaxJsonBytes || error) return nullptr;
  try {
    return ParsePythonJson(io::ReadTextFile(path));
  } catch (const std::runtime_error&) {
    return nullptr;
  }
}

}  // namespace stepscope::runs
