#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/findings/finding.h"
#include "analysis/findings/rank_analysis.h"
#include "analysis/ranks/ranks.h"
#include "trace/runs/run.h"

namespace stepscope::findings {

struct RunAnalysis : runs::Run<RankAnalysis> {
  // The traces of the rank that findings and text reports are of.
  std::vector<std::size_t> shown;
  std::optional<ranks::Result> ranks;  // Nothing for one rank.
  std::vector<Finding> findings;       // Largest saving first.
  // What is not known, and which capture would tell.
  std::vector<std::string> notes;
};

// `rank` is the one to show; by default the lowest. Throws InputError if there is no such rank.
RunAnalysis Conclude(runs::Run<RankAnalysis> run, std::optional<int> rank);

}  // namespace stepscope::findings
