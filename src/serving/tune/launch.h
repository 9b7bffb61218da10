// What one launch of a server showed. It is stored as it is, and holds no key.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "serving/bench/options.h"
#include "serving/tune/candidates.h"
#include "serving/tune/search.h"

namespace stepscope::tune {

enum class Status : std::uint8_t { kOk, kFailed, kRejectedAccuracy, kNoEffect };
constexpr auto NamesOf(Status) {
  using enum Status;
  return std::to_array<Named<Status>>(
      {{kOk, "ok"}, {kFailed, "failed"}, {kRejectedAccuracy, "rejected_accuracy"}, {kNoEffect, "no_effect"}});
}

// One load on it.
struct Measurement {
  Json fields;  // Those of `bench`.
  double value = 0, merit = 0;

  double Number(const char* field) const { return NumberAt(fields, field).value_or(0); }
  bench::Point point() const { return {static_cast<int>(Number("max_concurrency")), Number("request_rate")}; }
  double requests() const { return Number("completed") + Number("failed"); }
  bool missed_rate() const { return Member(fields, "offered_rate_missed") == true; }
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
  Json info;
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
};

Json ToJson(const Launch& launch);
// Throws Json::exception.
Launch LaunchFromJson(const Json& json);

}  // namespace stepscope::tune
