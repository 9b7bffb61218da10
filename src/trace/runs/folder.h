#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/core/json_fwd.h"
#include "knowledge/engines/file_name.h"

namespace stepscope::runs {

// What is known about a folder that holds traces. It comes from the manifest.json that `profile` wrote in or above the
// folder, which is matched by the traces' file names so that folders can be moved and renamed. Without a manifest, the
// load and the stage are guessed from the folder's name.
struct Folder {
  std::filesystem::path path;  // Absolute.
  std::filesystem::path top;   // The highest folder that can hold files about these traces, such as server_args.json.
  std::string load;            // For example "concurrency 8", if this is one load of a sweep.
  std::optional<engines::Stage> stage;
  // Only a manifest gives these.
  std::set<std::string> listed_traces;  // File names.
  std::string url, engine, model;
  bool is_mapping = false;                 // Its server ran without graphs, only to show where kernels come from.
  std::filesystem::path damaged_manifest;  // A profile's manifest that is not a JSON object, or empty.
};

// With `parent_has_settings`, a folder that nothing else describes belongs to the server_args.json above it.
Folder DescribeFolder(const std::filesystem::path& path, bool parent_has_settings);

// Returns true for the folders of two stages, or of two loads, that lie side by side.
bool AreSiblingCaptures(const Folder& a, const Folder& b);

struct TraceFile {
  std::filesystem::path path;
  std::shared_ptr<const Folder> folder;
  engines::FileName name;
  std::int64_t bytes = 0;
  std::filesystem::file_time_type modified;
  int argument = 0;    // The index of the user's path that led to it.
  bool named = false;  // The user named the file itself, so it must be usable.
};

// Looks for `name` from the file's own folder up to Folder::top. Returns an empty path if it is not there.
std::filesystem::path FindBeside(const TraceFile& file, std::string_view name);

// Returns null if the file cannot be read, is not JSON, or is too large to be a file of settings.
Json ReadSmallJson(const std::filesystem::path& path);

}  // namespace stepscope::runs
