#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/ranks/ranks.h"
#include "analysis/triage/rank_analysis.h"
#include "analysis/triage/workload.h"
#include "diagnosis/findings/finding.h"
#include "trace/runs/run.h"

namespace stepscope::triage {

using findings::Finding, findings::Kind, findings::Note;

struct RunAnalysis : runs::Run<RankAnalysis> {
  // The traces of the rank that findings and text reports are of.
  std::vector<std::size_t> shown;
  std::optional<ranks::Result> ranks;  // Nothing for one rank.
  Workload workload;
  std::vector<Finding> findings;  // Largest gain first.
  std::vector<Note> notes;

  // Which load of a profiled sweep a trace is of; empty unless the run has several. Each is a workload of its own.
  std::string LoadOf(std::size_t trace) const;
};

struct Options {
  std::optional<int> rank;  // The one to show; by default the lowest.
  std::optional<Workload> workload;
  std::vector<runs::Unprofiled> benchmark;  // In place of what the run's folder has.
  std::optional<llm::Config> model;         // Likewise.
  std::optional<std::int64_t> batch, context;
};

// Throws InputError if there is no such rank.
RunAnalysis Conclude(runs::Run<RankAnalysis> run, const Options& options);

// Unless the run has it.
void AddNote(RunAnalysis& run, Note note);

}  // namespace stepscope::triage
