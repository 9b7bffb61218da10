#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

// Where a run's files go, as we see it and as the server does.
namespace stepscope::profile {

// Translates paths for a server in a container. A path that no rule covers stays as it is.
class PathMap {
 public:
  // Each is "SERVER=LOCAL". Throws InputError.
  explicit PathMap(const std::vector<std::string>& rules);

  std::filesystem::path ToServer(const std::filesystem::path& local) const { return Translate(local, true); }
  std::filesystem::path ToLocal(const std::filesystem::path& server) const { return Translate(server, false); }
  // The folder that a run's own is made in: the user's, else the first rule's, else one in the temporary folder.
  std::filesystem::path OutputFolder(const std::string& output_dir) const;

 private:
  std::filesystem::path Translate(const std::filesystem::path& path, bool to_server) const;

  std::vector<std::pair<std::filesystem::path, std::filesystem::path>> rules_;  // Server, local.
};

// Makes `parent`/<time>, which no other run has. Throws EnvironmentError.
std::filesystem::path MakeRunFolder(const std::filesystem::path& parent);

// Negative where it is not known.
std::int64_t FreeBytes(const std::filesystem::path& folder);
// Throws EnvironmentError where the traces of that many ranks may not fit.
void RequireRoom(const std::filesystem::path& folder, std::int64_t ranks);

}  // namespace stepscope::profile
