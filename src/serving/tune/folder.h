// A search on disk: search.json says what it is of, and launches/N/launch.json what each launch showed.
#pragma once

#include <cstdio>
#include <filesystem>
#include <list>
#include <memory>
#include <optional>

#include "serving/tune/launch.h"

namespace stepscope::tune {

// Whether the folder holds a search of the format's first version, whose identity has fewer parts.
bool HoldsFirstVersion(const std::filesystem::path& path);

class Folder {
 public:
  // Makes it, or reads the search that it holds, and locks it. Throws InputError where that search has another
  // `identity`, is damaged, or is still running.
  Folder(std::filesystem::path path, const Json& identity);

  const std::filesystem::path& path() const { return path_; }
  std::size_t stored() const { return stored_.size(); }
  // Those that were cut short too.
  int launches() const { return launches_; }

  // The earliest stored launch with the command, purpose and rival of `wanted`. Take() gives each only once.
  const Launch* Find(const Launch& wanted) const;
  std::optional<Launch> Take(const Launch& wanted);
  // Numbers the launch, and makes its folder.
  std::filesystem::path Begin(Launch& launch);
  // Makes the folder of the launch that checks a resumed search. That launch is not stored.
  std::filesystem::path BeginCheck() const;
  void Store(const Launch& launch) const;
  std::filesystem::path PathOf(int launch) const;

 private:
  void Lock();
  void ReadLaunches(const Json& baseline);

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> lock_{nullptr, std::fclose};
  std::list<Launch> stored_;
  int launches_ = 0;
};

}  // namespace stepscope::tune
