#include "serving/tune/folder.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::tune {
namespace {

constexpr const char* kSchema = "stepscope.tune_search/1";

void RequireSameSearch(const std::filesystem::path& file, const Json& identity) {
  const Json stored = ParseJson(ReadFile(file));
  if (TextAt(stored, "schema") != kSchema) {
    throw InputError(
        fmt::format("{} is damaged, or was written by a newer Stepscope. Choose another --output-dir.", file.string()));
  }
  for (const auto& [key, value] : identity.items()) {
    if (Member(stored, key.c_str()) == value) continue;
    throw InputError(
        fmt::format("{} holds a search with another {}: {}. Repeat that to resume it, or choose another --output-dir.",
                    file.parent_path().string(), key, DumpJson(Member(stored, key.c_str()), -1)));
  }
}

}  // namespace

Folder::Folder(std::filesystem::path path, const Json& identity) : path_(std::move(path)) {
  const std::filesystem::path file = path_ / "search.json";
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
  for (const auto& entry : std::filesystem::directory_iterator(path_ / "launches")) {
    launches_ = std::max(launches_, ParseNumber<int>(entry.path().filename().string()).value_or(0));
    const std::filesystem::path record = entry.path() / "launch.json";
    if (std::error_code ignored; !std::filesystem::exists(record, ignored)) continue;
    try {
      stored_.push_back(LaunchFromJson(ParseJson(ReadFile(record))));
    } catch (const Json::exception&) {
      throw InputError(fmt::format("{} is damaged. Remove it, and that launch is made again.", record.string()));
    }
  }
  stored_.sort([](const Launch& a, const Launch& b) { return a.number < b.number; });
}

std::optional<Launch> Folder::Take(const Launch& wanted) {
  const auto found = std::ranges::find_if(stored_, [&](const Launch& each) {
    return each.command == wanted.command && each.purpose == wanted.purpose && each.rival == wanted.rival;
  });
  if (found == stored_.end()) return std::nullopt;
  Launch launch = std::move(*found);
  stored_.erase(found);
  return launch;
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
