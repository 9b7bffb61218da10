#include "serving/profile/folders.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/units.h"
#include "base/os/clock.h"
#include "base/os/runtime_folder.h"

namespace stepscope::profile {
namespace {

constexpr std::int64_t kBytesPerRank = 100'000'000;

std::filesystem::path Normalise(const std::filesystem::path& path) {
  const std::filesystem::path normal = std::filesystem::absolute(path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

}  // namespace

PathMap::PathMap(const std::vector<std::string>& rules) {
  for (const std::string& rule : rules) {
    const std::size_t equals = rule.find('=');
    if (!rule.starts_with('/') || equals == std::string::npos || equals + 1 == rule.size()) {
      throw InputError(
          fmt::format("--path-map {} is malformed. Give the server's absolute path and then the local one, as in "
                      "/traces=/data/traces.",
                      rule));
    }
    rules_.emplace_back(Normalise(rule.substr(0, equals)), Normalise(rule.substr(equals + 1)));
  }
}

std::filesystem::path PathMap::Translate(const std::filesystem::path& path, bool to_server) const {
  std::filesystem::path translated = Normalise(path);
  std::size_t longest = 0;
  for (const auto& [server, local] : rules_) {
    const std::filesystem::path& from = to_server ? local : server;
    const std::filesystem::path rest = Normalise(path).lexically_relative(from);
    if (rest.empty() || *rest.begin() == ".." || from.native().size() <= longest) continue;
    longest = from.native().size();
    translated = Normalise((to_server ? server : local) / rest);
  }
  return translated;
}

std::filesystem::path PathMap::OutputFolder(const std::string& output_dir) const {
  if (!output_dir.empty()) {
    // A path that matches only the server's side of a rule is taken to be the server's name for the folder.
    const bool is_ours = ToServer(output_dir) != Normalise(output_dir);
    return is_ours ? Normalise(output_dir) : ToLocal(output_dir);
  }
  if (!rules_.empty()) return rules_.front().second;
  const char* temporary = std::getenv("TMPDIR");
  std::filesystem::path folder = Normalise(temporary == nullptr || *temporary == '\0' ? "/tmp" : temporary) /
                                 fmt::format("stepscope-profiles-{}", getuid());
  os::MakePrivateFolder(folder);
  return folder;
}

std::filesystem::path MakeRunFolder(const std::filesystem::path& parent) {
  MakeFolders(parent);
  const std::string time = os::LocalTime("%Y%m%d-%H%M%S");
  for (int attempt = 1;; ++attempt) {
    std::filesystem::path folder = parent / (attempt == 1 ? time : fmt::format("{}-{}", time, attempt));
    std::error_code error;
    if (std::filesystem::create_directory(folder, error)) return folder;
    if (error && error != std::errc::file_exists) {
      throw EnvironmentError(
          fmt::format("cannot make {}: {}. Choose another place with --output-dir.", folder.string(), error.message()));
    }
  }
}

std::int64_t FreeBytes(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  // Some network file systems report no size at all.
  return error || space.capacity == 0 ? -1 : static_cast<std::int64_t>(space.available);
}

void RequireRoom(const std::filesystem::path& folder, std::int64_t ranks) {
  ranks = std::max<std::int64_t>(ranks, 1);
  const std::int64_t free = FreeBytes(folder);
  if (free < 0 || free / kBytesPerRank >= ranks) return;
  throw EnvironmentError(
      fmt::format("the disk of {} has {} free, and the traces of {} may take {} each. Free some space, "
                  "or choose another disk with --output-dir.",
                  folder.string(), FormatBytes(free), FormatCount(ranks, "rank"), FormatBytes(kBytesPerRank)));
}

}  // namespace stepscope::profile
