// Applies the rules in an engine's tuning.toml to one server, and returns the changes that they suggest.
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
  std::vector<NotTried> not_tried;  // Rules whose symptom was seen, but which could suggest no value.
};

// `batch` is the peak number of concurrent requests. It is used in place of a request limit that is higher or not
// known.
Suggestions SuggestChanges(const std::set<engines::Symptom>& symptoms, const ServerSettings& settings, double batch);

// Returns the change, plus any flag that the server then needs to keep accepting prompts as long as it does now.
engines::Change PreserveContextLength(engines::Change change, const ServerSettings& settings);

// Returns text such as "--max-num-seqs at 16 or 4 times its current value".
std::string Describe(const engines::TuningRule& rule);
// Returns text such as "requests wait in the queue".
std::string Describe(engines::Symptom symptom);

}  // namespace stepscope::tune
