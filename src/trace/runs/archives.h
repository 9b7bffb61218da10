#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/core/progress.h"
#include "base/core/temporary.h"
#include "base/core/warning.h"
#include "trace/model/reading.h"

namespace stepscope::runs {

// Gives archives the form of folders, for as long as it lives. Only files that could belong to a run are unpacked.
class Archives {
 public:
  static constexpr std::int64_t kMostMembers = 100'000;

  // Also removes what killed runs had unpacked.
  Archives(Progress& progress, const model::Limits& limits);
  ~Archives();
  Archives(const Archives&) = delete;
  Archives& operator=(const Archives&) = delete;

  // Returns the folder. Throws InputError past a limit, and EnvironmentError where there is no room.
  std::filesystem::path Unpack(const std::filesystem::path& archive, Warnings& warnings);
  // The text with each such folder under its archive's name, as in "run.zip/decode/rank0.json".
  std::string Named(std::string text) const;
  // The first archive that was found inside another, in the same form. Those are not opened.
  const std::filesystem::path& inner_archive() const { return inner_archive_; }

 private:
  void MakeParents(const std::filesystem::path& file);

  Progress& progress_;
  const model::Limits limits_;
  std::map<std::filesystem::path, ScratchFolder> folders_;  // By archive.
  std::filesystem::path inner_archive_;
  std::vector<std::unique_ptr<TemporaryPath>> made_;
};

bool MayNameArchive(const std::filesystem::path& file);

}  // namespace stepscope::runs
