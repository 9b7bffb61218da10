// A search on disk: search.json says what it is of, and launches/N/launch.json what each launch showed.
#pragma once

#include <filesystem>
#include <list>
#include <optional>

#include "serving/tune/launch.h"

namespace stepscope::tune {

class Folder {
 public:
  // Makes it, or reads the search that it holds. Throws InputError where that has another `identity`.
  Folder(std::filesystem::path path, const Json& identity);

  const std::filesystem::path& path() const { return path_; }
  std::size_t stored() const { return stored_.size(); }
  // Those that were cut short too.
  int launches() const { return launches_; }

  // The earliest stored launch with the command, purpose and rival of `wanted`, once.
  std::optional<Launch> Take(const Launch& wanted);
  // Numbers the launch, and makes its folder.
  std::filesystem::path Begin(Launch& launch);
  void Store(const Launch& launch) const;
  std::filesystem::path PathOf(int launch) const;

 private:
  std::filesystem::path path_;
  std::list<Launch> stored_;
  int launches_ = 0;
};

}  // namespace stepscope::tune
