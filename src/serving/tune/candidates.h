// A change that a search may try, and the reading of those that the user gives.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "knowledge/engines/change.h"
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

// A change that got no launch.
struct NotTried {
  std::string label, reason;  // The reason is a clause.

  bool operator==(const NotTried&) const = default;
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

}  // namespace stepscope::tune
