#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "serving/tune/launch.h"
#include "serving/tune/objective.h"

namespace stepscope::tune {

// One configuration that the search considered, with all of its launches.
struct Trial {
  std::vector<std::string> command;
  engines::Change change;     // The whole difference from the baseline.
  Candidate last;             // The last step of that difference, which was added to the trial `base`.
  std::string setting_names;  // SettingNames() of that step, before any flag was added to keep long prompts working.
  int base = kBaseline;
  std::vector<Launch> launches;

  // Returns the first launch that failed or was rejected, ignoring profiles, or null.
  const Launch* first_failure() const;
  Status status() const { return first_failure() == nullptr ? Status::kOk : first_failure()->status; }
  // Returns the best run of each launch with this purpose. For a paired test, pass the other side's command.
  std::vector<const Measurement*> BestRuns(Purpose purpose, const std::vector<std::string>& reference = {}) const;
  // Returns the load with the highest mean score in the search launches.
  bench::Point BestLoad() const;
  const Launch* First(Purpose purpose) const;
  std::string Describe() const { return change.empty() ? "baseline" : tune::Describe(change); }
  // Returns the answers of the launch whose accuracy was checked, or an empty string.
  std::string answers() const;
  std::int64_t gpus() const { return launches.empty() ? 0 : launches.front().gpus; }
};

// What a search will do. Its commands have their API keys redacted.
struct Plan {
  Objective objective;
  const engines::Engine* engine = &engines::UnknownEngine();
  std::vector<std::string> command;
  std::string load;  // The workload and the load, in words.
  Nanos budget = 0;
  bool searches_load = false, profiles = false, allow_lossy = false;
  int questions = 0;
  std::vector<Trial> trials;  // From --vary and --try. If there are none, findings and symptoms choose the trials.
  Warnings warnings;
};

// Everything that a search found. Its commands have their API keys redacted.
struct Result {
  Plan plan;
  SearchSummary summary;
  std::vector<Trial> trials;       // Indexed by the search's trial numbers. A trial without launches was not tried.
  std::vector<NotTried> left_out;  // Changes that never became a trial.
  std::filesystem::path folder;
  std::vector<std::filesystem::path> profiles;  // The profiles of the baseline and the winner, or empty.
  int launches = 0;
  Nanos duration = 0;
  Warnings warnings;

  bool improved() const { return summary.verdict == SearchVerdict::kImproved; }
  const Trial& chosen() const { return trials[improved() ? summary.best : kBaseline]; }
  // Returns one side's runs in the complete confirming pairs: the best trial's, or else the baseline's.
  std::vector<const Measurement*> ConfirmingRuns(bool of_best) const;
};

// Adds the warnings about the launches on which the result rests.
void AddEvidenceWarnings(Result& result);

}  // namespace stepscope::tune
