// Stores a search on disk, and checks that a resumed search is the same as the stored one. search.json identifies the
// search, and launches/N/launch.json records each launch.
#pragma once

#include <cstdio>
#include <filesystem>
#include <list>
#include <memory>
#include <optional>

#include "base/core/json.h"
#include "base/secrets/redactor.h"
#include "serving/tune/launch.h"
#include "serving/tune/options.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

class SearchFolder {
 public:
  // Creates the folder or reads the search in it, and locks it. Throws InputError if the stored search has another
  // `identity`, is damaged or is still running.
  SearchFolder(std::filesystem::path path, const Json& identity);

  const std::filesystem::path& path() const { return path_; }
  std::size_t stored() const { return stored_.size(); }
  // The count includes launches that were interrupted.
  int launches() const { return launches_; }

  // Both return the earliest stored launch with the command, purpose and reference of `wanted`. Extract() also removes
  // it from the list, so that it is replayed only once.
  const Launch* Find(const Launch& wanted) const;
  std::optional<Launch> Extract(const Launch& wanted);
  // Gives the launch the next number, and creates and returns its folder.
  std::filesystem::path CreateLaunchFolder(Launch& launch);
  // Creates the folder for the launch that checks a resumed search. That launch is not stored.
  std::filesystem::path CreateCheckFolder() const;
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

// Returns what identifies a search before any launch: its command, objective and workload flags, and checksums of the
// files that these name.
Json IdentityOf(const TuneOptions& options, const Plan& plan, const secrets::Redactor& redactor);

// Throws InputError unless a fresh launch of the baseline has the same engine, model and workload as the stored one.
void RequireSameBaseline(const Launch& stored, const Launch& fresh, const std::filesystem::path& folder);

// If the output folder holds a search in format version 1, restores the workload defaults with which it began.
TuneOptions WithStoredDefaults(TuneOptions options);

}  // namespace stepscope::tune
