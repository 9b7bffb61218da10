#include "monitor/observer/installed_version.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "base/core/text.h"
#include "base/os/tool.h"

namespace stepscope::observer {
namespace {

// The entries of a folder whose names begin and end as given. A folder that cannot be read has none.
std::vector<std::filesystem::path> EntriesNamed(const std::filesystem::path& folder, const std::string& start,
                                                const std::string& end) {
  std::vector<std::filesystem::path> entries;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(start) && name.ends_with(end)) entries.push_back(entry.path());
  }
  return entries;
}

}  // namespace

std::string InstalledVersion(const std::vector<std::string>& command, const std::string& package) {
  const auto word = std::ranges::find_if(command, [&](const std::filesystem::path& candidate) {
    return candidate.filename() == package || candidate.filename().string().starts_with("python");
  });
  if (word == command.end()) return "";
  const std::optional<std::filesystem::path> program = Contains(*word, "/") ? *word : os::FindTool(*word);
  if (!program) return "";
  // Links are not followed, since a virtual environment's interpreter is a link out of it. Debian's /usr/bin/python3
  // keeps what pip installs under /usr/local.
  const std::filesystem::path prefix = program->parent_path().parent_path();
  for (const char* lib : {"lib", "local/lib"}) {
    for (const std::filesystem::path& python : EntriesNamed(prefix / lib, "python3", "")) {
      for (const std::filesystem::path& packages : EntriesNamed(python, "", "-packages")) {
        const auto found = EntriesNamed(packages, package + "-", ".dist-info");
        if (!found.empty()) return found.front().stem().string().substr(package.size() + 1);
      }
    }
  }
  return "";
}

}  // namespace stepscope::observer
