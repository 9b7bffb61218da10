// The changes that a search may try: the user's, and those that an engine's description gives for symptoms.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "knowledge/engines/engine.h"

namespace stepscope::tune {

enum class Source : std::uint8_t { kUser, kFinding, kSymptom };
constexpr auto NamesOf(Source) {
  using enum Source;
  return std::to_array<Named<Source>>({{kUser, "user"}, {kFinding, "finding"}, {kSymptom, "symptom"}});
}

struct Candidate {
  engines::Change change;
  Source source = Source::kUser;
  std::string reason;                 // A finding's title, or a symptom.
  std::optional<double> saved_share;  // Of the workload's time, as a finding predicts it.
  bool lossy = false;
};

// Its variables as NAME=value, then its flags.
std::vector<std::string> WordsOf(const engines::Change& change);
// "--parallel 4", "without --enforce-eager"
std::string Describe(const engines::Change& change);
// The names of what it sets or drops.
std::string KnobOf(const engines::Change& change, const engines::Engine& engine);

// From the values of --vary and --try. Throws InputError.
std::vector<Candidate> UsersCandidates(const std::vector<std::string>& vary, const std::vector<std::string>& tries,
                                       const engines::Engine& engine);

// A server as it was launched, and as it describes itself.
struct Settings {
  const engines::Engine& engine;
  const std::vector<std::string>& command;
  const Json& info;

  // What the server says that the flag came to; "null" where it names the setting with no value.
  std::optional<std::string> Resolved(const std::string& flag) const;
  // The line's, else the server's, else the usual one.
  std::optional<double> Number(const std::string& flag) const;
};

// `batch` is the most requests that were open at once. It stands in for a limit on them that is higher or not known.
std::vector<Candidate> CandidatesFor(const std::set<engines::Symptom>& symptoms, const Settings& settings,
                                     double batch);

// "requests wait in the queue"
std::string Describe(engines::Symptom symptom);

}  // namespace stepscope::tune
