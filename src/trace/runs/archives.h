#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/progress.h"
#include "base/core/temporary.h"
#include "base/core/warning.h"
#include "trace/model/reading.h"

namespace stepscope::runs {

// Unpacks archives into temporary folders, which are removed when this object is destroyed. Only files that could
// belong to a run are unpacked.
class Archives {
 public:
  static constexpr std::int64_t kMaxMembers = 100'000;

  // Selects further members to unpack, by their name and their first megabyte.
  using MemberTest = bool (*)(const std::filesystem::path& name, std::string_view first_bytes);

  // Also removes the folders that killed processes left behind.
  Archives(Progress& progress, const model::Limits& limits, MemberTest also_unpacks = nullptr);
  ~Archives();
  Archives(const Archives&) = delete;
  Archives& operator=(const Archives&) = delete;

  // Returns the folder. Throws InputError if a limit is exceeded, and EnvironmentError if the disk is full.
  std::filesystem::path Unpack(const std::filesystem::path& archive, Warnings& warnings);
  // Returns the text with each temporary folder replaced by its archive's name, as in "run.zip/decode/rank0.json".
  std::string RestoreNames(std::string text) const;
  // Returns the first archive that was found inside another one. Such archives are not opened.
  const std::filesystem::path& inner_archive() const { return inner_archive_; }

 private:
  void UnpackMembers(const std::filesystem::path& archive, const std::filesystem::path& folder);
  void MakeParents(const std::filesystem::path& file);

  Progress& progress_;
  const model::Limits limits_;
  const MemberTest also_unpacks_;
  std::map<std::filesystem::path, ScratchFolder> folders_;  // By archive.
  std::map<std::filesystem::path, Warning> damage_;         // By archive.
  std::filesystem::path inner_archive_;
  std::vector<std::unique_ptr<TemporaryPath>> made_;
};

bool MayNameArchive(const std::filesystem::path& file);

}  // namespace stepscope::runs
