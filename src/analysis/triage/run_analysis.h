#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/ranks/ranks.h"
#include "analysis/triage/rank_analysis.h"
#include "analysis/triage/request_waits.h"
#include "analysis/triage/workload.h"
#include "diagnosis/findings/finding.h"
#include "trace/runs/run.h"

// Joins the analyses of single traces into findings and notes about a run. Each server is analysed by itself, with its
// own settings and model, and each of its loads is weighed by itself. Only the final ranking of findings spans servers.
namespace stepscope::triage {

using findings::Finding, findings::Kind, findings::Note;

struct ServerAnalysis {
  std::vector<std::size_t> traces;     // Indices into RunAnalysis::traces.
  std::vector<std::size_t> shown;      // The traces of the one rank that findings and text reports describe.
  std::optional<ranks::Result> ranks;  // A comparison of `traces`, unless they are all of one rank.
  TypicalRequest typical_request;
};

struct RunAnalysis : runs::Run<RankAnalysis> {
  std::vector<ServerAnalysis> by_server;  // One for each of `servers`.
  std::vector<std::size_t> shown;         // Every server's shown traces.
  std::vector<Finding> findings;          // Largest gain first.
  std::vector<Note> notes;
  std::vector<RequestWait> request_waits;  // The longest waits of the requests that ran under the profiler.

  const runs::Server& ServerOf(std::size_t trace) const { return servers[traces[trace].first.server]; }
  const ServerAnalysis& ServerAnalysisOf(std::size_t trace) const { return by_server[traces[trace].first.server]; }
  const std::string& LoadOf(std::size_t trace) const { return recordings[traces[trace].first.recording].load; }
  // Returns the trace's entry in its server's comparison of ranks, or null if there is no comparison.
  const ranks::TraceSteps* RankStepsOf(std::size_t trace) const;
  // Returns text such as " at concurrency 8 on server decode". Each part is there only if the run has several.
  std::string TitleSuffix(std::size_t trace) const;
  bool HasOneModel() const;
  // Does nothing if the text is empty or the trace's server already has this note.
  void AddNote(std::size_t trace, Note note);
};

struct Options {
  std::optional<int> rank;  // The rank to show. A server that does not have it shows its lowest.
  std::optional<TypicalRequest> typical_request;
  // These two replace what the run's folder has, unless the servers run different models. Then `benchmark` is not used,
  // and `model` is used only for a server that has no config.
  std::vector<runs::Unprofiled> benchmark;
  std::optional<llm::Config> model;
  std::optional<std::int64_t> batch, context;
  std::optional<Nanos> step_time;  // The decode step without the profiler. It replaces any other source of that time.
  floors::Parallel parallel;
};

// Throws InputError if no server has the rank that the options name.
RunAnalysis AnalyseRun(runs::Run<RankAnalysis> run, const Options& options);

}  // namespace stepscope::triage
