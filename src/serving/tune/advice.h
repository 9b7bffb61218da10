// Turns the findings about a launch's benchmark runs into candidates, and puts all candidates in order.
#pragma once

#include <vector>

#include "serving/bench/bench_result.h"
#include "serving/tune/candidates.h"

namespace stepscope::tune {

// Returns one entry for each kind of finding, even if the finding has no change. It comes from the run at `best_load`
// if that has the finding, and otherwise from the run in which the finding harmed most requests.
std::vector<Candidate> AdviceOfRuns(const std::vector<bench::BenchRun>& runs, bench::Point best_load);

// Returns the changes in the order in which to try them. Those against a server's limits come first, because they cost
// more than anything in a step: the changes of the runs' findings, and then those for the same kinds of symptom. The
// findings of the profile and the other symptoms follow.
std::vector<Candidate> OrderCandidates(const std::vector<Candidate>& of_runs, std::vector<Candidate> of_profile,
                                       std::vector<Candidate> of_symptoms, const engines::Engine& engine);

}  // namespace stepscope::tune
