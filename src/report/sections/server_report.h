#pragma once

#include <string>
#include <vector>

#include "analysis/triage/run_analysis.h"
#include "diagnosis/servers/analysis.h"
#include "report/sections/columns.h"

// The parts of triage's report that come from logs, saved metrics, histories and requests.
namespace stepscope::sections {

using ServerAnalyses = std::vector<servers::Analysis>;

// Returns whether the traces and the other evidence together cover more than one server, so that text must name them.
bool HasSeveralServers(const triage::RunAnalysis& run, const ServerAnalyses& analyses);

// Appends the sentence on what limits each server. Unless `all` is set, a long list is cut.
void AppendSummaries(render::Document& document, const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                     bool all);
// Returns those sentences as one text, which is empty if there are only traces.
std::string JoinSummaries(const triage::RunAnalysis& run, const ServerAnalyses& analyses);

// Returns the servers' notes. One that several servers share comes once, and names them.
std::vector<findings::Note> ServerNotes(const triage::RunAnalysis& run, const ServerAnalyses& analyses);
// Appends up to `limit` of them, or all if that is 0.
void AppendServerNotes(render::Document& document, const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                       std::size_t limit);

// Each of these is the most that a report shows, and 0 means all.
struct ServerDetail {
  std::size_t servers = 0, rows = 0, notes = 0;
};

// Appends each server's facts, requests, decode steps and phases. If not all servers fit, those with findings are
// chosen.
void AppendServers(render::Document& document, const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                   ServerDetail detail);

}  // namespace stepscope::sections
