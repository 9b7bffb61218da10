#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

// Decides where a profile's files go, both as we see them and as the server does.
namespace stepscope::profile {

// Translates paths for a server in a container. A path that no rule covers stays as it is.
class PathMap {
 public:
  // Each rule is "SERVER=LOCAL". Throws InputError if one is malformed.
  explicit PathMap(const std::vector<std::string>& rules);

  std::filesystem::path ToServer(const std::filesystem::path& local) const { return Translate(local, true); }
  std::filesystem::path ToLocal(const std::filesystem::path& server) const { return Translate(server, false); }
  // Returns the parent of a new profile's folder: `output_dir`, or else the local side of the first rule, or else a
  // private temporary folder.
  std::filesystem::path OutputFolder(const std::string& output_dir) const;

 private:
  std::filesystem::path Translate(const std::filesystem::path& path, bool to_server) const;

  std::vector<std::pair<std::filesystem::path, std::filesystem::path>> rules_;  // Server, local.
};

// Creates a new folder in `parent`, named after the current time. Throws EnvironmentError.
std::filesystem::path MakeRunFolder(const std::filesystem::path& parent);

// Returns a negative number if the free space is not known.
std::int64_t FreeBytes(const std::filesystem::path& folder);
// Throws EnvironmentError if the traces of that many ranks may not fit.
void RequireRoom(const std::filesystem::path& folder, std::int64_t ranks);

}  // namespace stepscope::profile
