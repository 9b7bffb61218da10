#include "trace/runs/archives.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "base/core/files.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/core/units.h"
#include "base/io/archive.h"
#include "diagnosis/latency/profiled.h"
#include "knowledge/llm/files.h"
#include "trace/formats/formats.h"
#include "trace/runs/run.h"

namespace stepscope::runs {
namespace {

constexpr std::size_t kMaxMemberDepth = 32, kMaxNameLength = 255, kBlockBytes = 1 << 20;

// Returns a member's path within the folder, or an empty path if the member is no file or would land outside it.
std::filesystem::path SafePathOf(const io::Archive::Member& member) {
  const std::filesystem::path place = member.name.relative_path().lexically_normal();
  std::size_t depth = 0;
  for (const std::filesystem::path& part : place) {
    if (part == ".." || part == "__MACOSX" || part.native().size() > kMaxNameLength || ++depth > kMaxMemberDepth)
      return {};
  }
  return member.is_file ? place : "";
}

// Archives of a whole working folder can hold many thousands of small JSON files, which are slow to create and remove.
bool IsWorthUnpacking(const std::filesystem::path& place, std::string_view content) {
  // This test of the name also passes server_args.json and the other JSON files of a run.
  if (!formats::MayNameTrace(place)) return false;
  if (content.size() == kBlockBytes) return true;
  const std::string name = place.filename();
  return name == kServerArgumentsFile || name == kManifestFile || name == kUnprofiledFile ||
         name == latency::kProfiledRequestsFile || name.ends_with(llm::kConfigFile) || name == llm::kTensorsFile ||
         !formats::IsOtherJson(place, content);
}

}  // namespace

bool MayNameArchive(const std::filesystem::path& file) {
  static const Pattern kNames(R"(\.(zip|tar|tgz|tzst|txz|tbz2?)$|\.tar\.\w+$)", Pattern::Case::kIgnored);
  return kNames.FoundIn(file.filename().native());
}

Archives::Archives(Progress& progress, const model::Limits& limits, MemberTest also_unpacks)
    : progress_(progress), limits_(limits), also_unpacks_(also_unpacks) {
  ScratchFolder::RemoveAbandoned();
}

Archives::~Archives() {
  while (!made_.empty()) made_.pop_back();
}

void Archives::MakeParents(const std::filesystem::path& file) {
  std::error_code ignored;
  if (std::filesystem::exists(file.parent_path(), ignored)) return;
  MakeParents(file.parent_path());
  made_.push_back(std::make_unique<TemporaryPath>(file.parent_path()));
  std::filesystem::create_directory(file.parent_path(), ignored);  // Writing the file reports a failure.
}

std::filesystem::path Archives::Unpack(const std::filesystem::path& archive, Warnings& warnings) {
  if (!folders_.contains(archive)) UnpackMembers(archive, folders_[archive].path());
  const auto damage = damage_.find(archive);
  if (damage != damage_.end() && std::ranges::count(warnings, damage->second.message, &Warning::message) == 0)
    warnings.push_back(damage->second);
  return folders_[archive].path();
}

void Archives::UnpackMembers(const std::filesystem::path& archive, const std::filesystem::path& folder) {
  const auto refuse = [&](const std::string& limit) {
    throw InputError(fmt::format("{} {}, which is the limit. Unpack the traces yourself, and pass their folder.",
                                 archive.string(), limit));
  };

  const auto is_also_wanted = [&](const std::filesystem::path& place, std::string_view first_bytes) {
    return also_unpacks_ != nullptr && also_unpacks_(place, first_bytes);
  };

  ProgressTask task(progress_, "Unpacking");
  io::SourceState state;
  const auto reader = io::OpenArchive(archive, state);
  std::string block(kBlockBytes, '\0');
  std::int64_t members = 0, bytes = 0;
  while (const std::optional<io::Archive::Member> member = reader->Next()) {
    if (++members > kMaxMembers) refuse(fmt::format("has over {} members", kMaxMembers));
    const std::filesystem::path place = SafePathOf(*member);
    if (inner_archive_.empty() && member->is_file && MayNameArchive(member->name))
      inner_archive_ = archive / Printable(member->name.relative_path().native());
    if (member->is_encrypted && !place.empty() && (formats::MayNameTrace(place) || is_also_wanted(place, ""))) {
      throw InputError(
          fmt::format("{} is protected by a password. Unpack it yourself, and pass the folder.", archive.string()));
    }
    if (member->is_encrypted) continue;
    std::optional<AtomicFile> file;
    std::size_t count = reader->Read(block.data(), block.size());
    const std::string_view first_bytes(block.data(), count);
    if (!place.empty() && (IsWorthUnpacking(place, first_bytes) || is_also_wanted(place, first_bytes))) {
      MakeParents(folder / place);
      made_.push_back(std::make_unique<TemporaryPath>(folder / place));
      file.emplace(folder / place);
    }
    for (; count > 0; count = reader->Read(block.data(), block.size())) {
      bytes += static_cast<std::int64_t>(count);
      if (bytes > limits_.text_bytes) refuse("unpacks to over " + FormatBytes(limits_.text_bytes));
      if (limits_.ExceedsRatio(bytes, state.file_bytes))
        refuse(fmt::format("unpacks to over {} times its size", limits_.compression_ratio));
      if (file) file->Write({block.data(), count});
      progress_.ThrowIfCancelled();
      task.Update(-1, FormatBytes(bytes));
    }
    if (!file) continue;
    file->Commit();
    std::error_code ignored;  // The modification time is kept, because it decides which run is the newest.
    const std::chrono::sys_seconds modified{
        std::chrono::seconds(std::clamp<std::int64_t>(member->modified_s, 0, UINT32_MAX))};
    std::filesystem::last_write_time(folder / place, std::chrono::file_clock::from_sys(modified), ignored);
  }
  if (!state.cut.empty()) {
    damage_[archive] = Damage("truncated", fmt::format("{}: {}. Files may be missing or cut short: copy it again.",
                                                       archive.string(), state.cut));
  }
}

std::string Archives::RestoreNames(std::string text) const {
  for (const auto& [archive, folder] : folders_) text = Replaced(text, folder.path().native(), archive.native());
  return text;
}

}  // namespace stepscope::runs
