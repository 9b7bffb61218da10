#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "serving/tune/launch.h"
#include "serving/tune/objective.h"

namespace stepscope::tune {

// One launch line, and all its launches. It holds no key.
struct Trial {
  std::vector<std::string> command;
  engines::Change change;  // From the baseline.
  Candidate last;          // What it adds to the trial that it was built on.
  std::string knob;        // The names of what that was asked to set.
  int base = kBaseline;
  std::vector<Launch> launches;

  // Its first launch that was not a profile and did not go well; null where there is none.
  const Launch* fault() const;
  Status status() const { return fault() == nullptr ? Status::kOk : fault()->status; }
  // The best run of each launch that had this purpose. Of pairs, only those against `rival`.
  std::vector<const Measurement*> Bests(Purpose purpose, const std::vector<std::string>& rival = {}) const;
  // The load with the highest mean merit in the search.
  bench::Point BestLoad() const;
  const Launch* First(Purpose purpose) const;
  std::string Describe() const { return change.empty() ? "the baseline" : tune::Describe(change); }
};

// What a search is about to do.
struct Plan {
  Objective objective;
  const engines::Engine* engine = &engines::UnknownEngine();
  std::vector<std::string> command;
  std::string load;  // In words.
  Nanos budget = 0;
  bool searches_load = false, profiles = false, allow_lossy = false;
  int questions = 0;
  std::vector<Trial> trials;  // The user's. None: findings and symptoms choose.
  Warnings warnings;
};

struct Result {
  Plan plan;
  Conclusion conclusion;
  std::vector<Trial> trials;       // By the conclusion's numbers. One with no launches was not tried.
  std::vector<NotTried> left_out;  // Changes that never became a trial.
  std::filesystem::path folder;
  std::vector<std::filesystem::path> profiles;  // Of the baseline and the winner, or none.
  int launches = 0;
  Nanos duration = 0;
  Warnings warnings;

  bool improved() const { return conclusion.verdict == Verdict::kImproved; }
  const Trial& chosen() const { return trials[improved() ? conclusion.best : kBaseline]; }
};

}  // namespace stepscope::tune
