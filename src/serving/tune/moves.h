// Turns the moves of an engine's tuning.toml into changes to one server's line.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "knowledge/engines/tuning_traits.h"
#include "serving/tune/candidates.h"
#include "serving/tune/settings.h"

namespace stepscope::tune {

struct Suggestions {
  std::vector<Candidate> candidates;
  std::vector<NotTried> not_tried;  // Moves that a symptom calls for, and that give no candidate.
};

// `batch` is the most requests that were open at once. It stands in for a limit on them that is higher or not known.
Suggestions SuggestMoves(const std::set<engines::Symptom>& symptoms, const Settings& settings, double batch);

// The change, with whatever flag must go with it so that the server still takes prompts as long as it does now.
engines::Change KeepingLongPrompts(engines::Change change, const Settings& settings);

// "--max-num-seqs times 16 or 4"
std::string Describe(const engines::Move& move);
// "requests wait in the queue"
std::string Describe(engines::Symptom symptom);

}  // namespace stepscope::tune
