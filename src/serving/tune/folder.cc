#include "serving/tune/folder.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"

namespace stepscope::tune {
namespace {

constexpr const char *kSchema = "stepscope.tune_search/2", *kFirstSchema = "stepscope.tune_search/1";

void RequireSameSearch(const std::filesystem::path& file, const Json& identity) {
  const Json stored = ParseJson(ReadFile(file));
  const bool is_first = TextAt(stored, "schema") == kFirstSchema && stored.contains("command");
  if (TextAt(stored, "schema") != kSchema && !is_first) {
    throw InputError(
        fmt::format("{} is damaged, or was written by a newer Stepscope. Choose another --output-dir.", file.string()));
  }
  for (const auto& [key, value] : identity.items()) {
    if (Member(stored, key.c_str()) == value || (is_first && !stored.contains(key))) continue;
    if (key == "files") {
      server::Words changed;
      for (const auto& [name, checksum] : value.items()) {
        if (Member(Member(stored, "files"), name.c_str()) != checksum) changed.push_back(name);
      }
      throw InputError(fmt::format("{} holds a search with other data: {} changed since. Choose another --output-dir.",
                                   file.parent_path().string(), changed.empty() ? "a file" : Join(changed, " and ")));
    }
    throw InputError(
        fmt::format("{} holds a search with another {}: {}. Repeat that to resume it, or choose another --output-dir.",
                    file.parent_path().string(), key, DumpJson(Member(stored, key.c_str()), -1)));
  }
}

// Servers' logs and traces can hold prompts. Some file systems have no permissions to set.
void KeepFromOtherUsers(const std::filesystem::path& folder) {
  std::error_code ignored;
  std::filesystem::permissions(folder, std::filesystem::perms::group_all | std::filesystem::perms::others_all,
                               std::filesystem::perm_options::remove, ignored);
}

}  // namespace

bool HoldsFirstVersion(const std::filesystem::path& path) {
  return TextAt(ParseJson(os::ReadText(path / "search.json")), "schema") == kFirstSchema;
}

Folder::Folder(std::filesystem::path path, const Json& identity) : path_(std::move(path)) {
  const std::filesystem::path file = path_ / "search.json";
  MakeFolders(path_);
  // One that holds other things of the user's keeps its mode.
  if (std::error_code ignored; std::filesystem::is_empty(path_, ignored)) KeepFromOtherUsers(path_);
  Lock();
  MakeFolders(path_ / "launches");
  if (std::filesystem::exists(file)) {
    RequireSameSearch(file, identity);
  } else if (!std::filesystem::is_empty(path_ / "launches")) {
    throw InputError(fmt::format("{} has launches but no search.json. Choose another --output-dir.", path_.string()));
  } else {
    Json json = {{"schema", kSchema}};
    json.update(identity);
    WriteFileAtomically(file, DumpJson(json) + '\n');
  }
  KeepFromOtherUsers(path_ / "launches");
  ReadLaunches(identity.at("command"));
}

// A lock of this kind ends with our process, and is not passed on to the servers that we start.
void Folder::Lock() {
  const std::filesystem::path file = path_ / ".lock";
  lock_.reset(std::fopen(file.c_str(), "ae"));
  if (!lock_)
    throw EnvironmentError(
        fmt::format("cannot write {}: {}. Choose another --output-dir.", file.string(), std::strerror(errno)));
  if (lockf(fileno(lock_.get()), F_TLOCK, 0) != 0 && (errno == EAGAIN || errno == EACCES)) {
    throw InputError(fmt::format(
        "{} is in use by another `stepscope tune`, which has locked it. Wait for that, or choose another --output-dir.",
        path_.string()));
  }
}

void Folder::ReadLaunches(const Json& baseline) {
  for (const auto& entry : std::filesystem::directory_iterator(path_ / "launches")) {
    const std::optional<int> number = ParseNumber<int>(entry.path().filename().string());
    launches_ = std::max(launches_, number.value_or(0));
    const std::filesystem::path record = entry.path() / "launch.json";
    if (std::error_code ignored; !number || !std::filesystem::exists(record, ignored)) continue;
    const auto damaged = [&] {
      return InputError(fmt::format("{} is damaged. Remove it, and that launch is made again.", record.string()));
    };
    try {
      stored_.push_back(LaunchFromJson(ParseJson(ReadFile(record))));
    } catch (const Json::exception&) {
      throw damaged();
    }
    // A launch of the baseline that fails is never stored.
    const Launch& launch = stored_.back();
    if (launch.number != number ||
        (baseline == launch.command && launch.status != Status::kOk && launch.purpose != Purpose::kProfile))
      throw damaged();
  }
  stored_.sort([](const Launch& a, const Launch& b) { return a.number < b.number; });
}

const Launch* Folder::Find(const Launch& wanted) const {
  const auto found = std::ranges::find_if(stored_, [&](const Launch& each) {
    return each.command == wanted.command && each.purpose == wanted.purpose && each.rival == wanted.rival;
  });
  return found == stored_.end() ? nullptr : &*found;
}

std::optional<Launch> Folder::Take(const Launch& wanted) {
  const Launch* found = Find(wanted);
  if (found == nullptr) return std::nullopt;
  Launch launch = *found;
  stored_.remove_if([&](const Launch& each) { return &each == found; });
  return launch;
}

std::filesystem::path Folder::BeginCheck() const {
  std::filesystem::path folder = path_ / "launches" / "check";
  MakeFolders(folder);
  return folder;
}

std::filesystem::path Folder::PathOf(int launch) const { return path_ / "launches" / fmt::format("{:03}", launch); }

std::filesystem::path Folder::Begin(Launch& launch) {
  launch.number = ++launches_;
  MakeFolders(PathOf(launch.number));
  return PathOf(launch.number);
}

void Folder::Store(const Launch& launch) const {
  WriteFileAtomically(PathOf(launch.number) / "launch.json", DumpJson(ToJson(launch)) + '\n');
}

}  // namespace stepscope::tune
