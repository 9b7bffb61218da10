// The record of one launch of a server. It is stored in the search's folder, so it never holds an API key.
#pragma once

#include <cstdint>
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

// One benchmark run, at one load.
struct Measurement {
  explicit Measurement(Json of_bench) : fields(std::move(of_bench)), run(results::ReadRun(fields)) {}

  Json fields;  // The run as `bench` writes it, less its lists. Prefer `run` for reading its figures.
  results::Run run;
  double value = 0, score = 0;

  bench::Point point() const { return {run.max_concurrency.value_or(0), run.request_rate.value_or(0)}; }
  double requests() const { return static_cast<double>(run.requests()); }
  double failed() const { return static_cast<double>(run.failed.value_or(0)); }
  bool missed_rate() const { return run.offered_rate_missed; }
};

struct Launch {
  int number = 0;
  std::vector<std::string> command;
  std::vector<std::string> reference;  // In a paired test, the launch command of the other side.
  Purpose purpose = Purpose::kSearch;
  Status status = Status::kOk;
  std::string problem;
  double seconds = 0, start_seconds = 0, accuracy_seconds = 0;

  std::string engine;
  std::int64_t gpus = 0;  // 0 if not known.
  int context = 0;        // The maximum number of tokens in a request, or 0 if not known.
  Json info;
  LoggedValues logged;
  std::vector<std::string> script_words;  // The arguments that a launch script added to the engine's command.
  std::vector<Measurement> runs;
  std::set<engines::Symptom> symptoms;
  Warnings warnings;
  bool checked = false;  // Whether the accuracy and stability checks ran.
  std::string answers;   // For each accuracy question, '1' if the answer was right and '0' if not.

  std::string profile;  // For a profiling launch, the name of the profile's folder.
  // The changes that the findings of its profile, or of its benchmark runs, recommend. A run's finding is listed even
  // if it has no change, because a change for the same symptom takes its prediction.
  std::vector<Candidate> advice;

  // Returns the run with the highest score, or null. Runs that kept up with their request rate are preferred.
  const Measurement* best() const;
  const Measurement* At(bench::Point point) const;
  ServerSettings SettingsFor(const engines::Engine& its_engine) const;
};

Json ToJson(const Launch& launch);
// Throws Json::exception if the record is malformed or implausible.
Launch LaunchFromJson(const Json& json);

}  // namespace stepscope::tune
