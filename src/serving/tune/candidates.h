// The changes that a search may try, and the parsing of those that the user gives with --vary and --try.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "diagnosis/findings/finding.h"
#include "knowledge/engines/change.h"
#include "knowledge/engines/engine.h"
#include "serving/bench/options.h"

namespace stepscope::tune {

enum class Source : std::uint8_t { kUser, kFinding, kSymptom };
constexpr auto NamesOf(Source) {
  using enum Source;
  return std::to_array<Named<Source>>({{kUser, "user"}, {kFinding, "finding"}, {kSymptom, "symptom"}});
}

// The most that a change can do for the slowest requests, according to a finding about one benchmark run.
struct Prediction {
  bench::Point load;
  std::optional<findings::TailBound> ttft, gap;
};

struct Candidate {
  engines::Change change;
  Source source = Source::kUser;
  std::string reason;                   // The title of the finding, or the symptom, that suggested it.
  std::optional<double> saved_share;    // The share of the workload's time that the finding predicts it will save.
  bool lossy = false;                   // It can reduce accuracy by design.
  std::optional<findings::Kind> cause;  // The server's limit that suggested it, if one did.
  Prediction prediction;
};

// A change that was suggested but never launched.
struct NotTried {
  std::string label, reason;  // The reason is a clause, without a capital or a full stop.
};

// Returns the change's variables as NAME=value, followed by its flags.
std::vector<std::string> WordsOf(const engines::Change& change);
// Returns text such as "--parallel 4" or "without --enforce-eager".
std::string Describe(const engines::Change& change);
// Returns the names of the flags and variables that the change sets or removes, joined by spaces.
std::string SettingNames(const engines::Change& change, const engines::Engine& engine);

// Parses the values of --vary and --try. Throws InputError.
std::vector<Candidate> ParseCandidates(const std::vector<std::string>& vary, const std::vector<std::string>& tries,
                                       const engines::Engine& engine);

}  // namespace stepscope::tune
