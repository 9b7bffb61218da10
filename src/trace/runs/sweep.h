#pragma once

#include <filesystem>
#include <string>

#include "base/core/pattern.h"
#include "base/core/text.h"

namespace stepscope::runs {

// A profiled sweep has a folder for each load, such as concurrency-8, rate-2.5 or concurrency-8-rate-2.5. Gives that in
// words; empty for any other folder.
inline std::string LoadOfFolder(const std::filesystem::path& folder) {
  static const Pattern kName(R"(^(concurrency|rate)-(\d|inf$))");
  const std::string name = folder.filename();
  return kName.FoundIn(name)
             ? Replaced(Replaced(Replaced(name, "-rate-", ", rate "), "rate-", "rate "), "concurrency-", "concurrency ")
             : "";
}

inline std::string LoadOf(const std::filesystem::path& file) { return LoadOfFolder(file.parent_path()); }

}  // namespace stepscope::runs
