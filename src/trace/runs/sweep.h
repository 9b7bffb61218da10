#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace stepscope::runs {

// A profiled sweep has a folder of this name and a number for each concurrency.
inline constexpr std::string_view kSweepFolder = "concurrency-";

// That number, for a file in such a folder; else empty.
inline std::string ConcurrencyOf(const std::filesystem::path& file) {
  const std::string folder = file.parent_path().filename();
  return folder.starts_with(kSweepFolder) ? folder.substr(kSweepFolder.size()) : "";
}

}  // namespace stepscope::runs
