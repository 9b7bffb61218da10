// What one launch of a server showed. It is stored as it is, and holds no key.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "diagnosis/results/reader.h"
#include "knowledge/engines/tuning_traits.h"
#include "serving/bench/options.h"
#include "serving/tune/candidates.h"
#include "serving/tune/search.h"
#include "serving/tune/settings.h"

namespace stepscope::tune {

enum class Status : std::uint8_t { kOk, kFailed, kRejectedAccuracy, kNoEffect };
constexpr auto NamesOf(Status) {
  using enum Status;
  return std::to_array<Named<Status>>(
      {{kOk, "ok"}, {kFailed, "failed"}, {kRejectedAccuracy, "rejected_accuracy"}, {kNoEffect, "no_effect"}});
}

// One load on it.
struct Measurement {
  explicit Measurement(Json of_bench) : fields(std::move(of_bench)), run(results::ReadRun(fields)) {}

  Json fields;  // As `bench` writes them. They are stored, and read through `run`.
  results::Run run;
  double value = 0, merit = 0;

  bench::Point point() const { return {run.max_concurrency.value_or(0), run.request_rate.value_or(0)}; }
  double requests() const { return static_cast<double>(run.requests()); }
  double failed() const { return static_cast<double>(run.failed.value_or(0)); }
  bool missed_rate() const { return run.offered_rate_missed; }
};

struct Launch {
  int number = 0;
  std::vector<std::string> command, rival;  // The rival's command, for one of a pair.
  Purpose purpose = Purpose::kSearch;
  Status status = Status::kOk;
  std::string problem;
  double seconds = 0, start_seconds = 0, accuracy_seconds = 0;

  std::string engine;
  std::int64_t gpus = 0;  // 0 is not known.
  int context = 0;        // The most tokens that it takes in a request; 0 is not known.
  Json info;
  LoggedValues logged;
  std::vector<std::string> script_words;  // What a launch script gave the engine of its own.
  std::vector<Measurement> runs;
  std::set<engines::Symptom> symptoms;
  Warnings warnings;
  bool checked = false;
  std::string answers;  // '1' for each question that it got right, else '0'.

  // Of a profile.
  std::string profile;  // Its folder, from the search's.
  std::vector<Candidate> advice;

  // Null where it has none. One that kept up with its rate comes before any that did not.
  const Measurement* best() const;
  const Measurement* At(bench::Point point) const;
  Settings SettingsFor(const engines::Engine& its_engine) const;
};

Json ToJson(const Launch& launch);
// Throws Json::exception, also for a record that no launch could have left.
Launch LaunchFromJson(const Json& json);

}  // namespace stepscope::tune
