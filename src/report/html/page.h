#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "report/html/views.h"
#include "report/sections/explain_report.h"
#include "report/sections/triage_report.h"

// The HTML report is one file that holds resources/web and the data. docs/reference/html.md describes it.
namespace stepscope::html {

// Returns the data of the page that triage and explain share. `details` has one entry for each of the run's traces. The
// page holds every row, so that a search finds the small ones too. Rows under `min_share` start folded.
Json TriagePage(const triage::RunAnalysis& run, const sections::ServerAnalyses& analyses,
                const std::vector<Detail>& details, sections::TriageOptions triage_options,
                sections::ExplainOptions explain_options, double min_share);

// Returns the whole HTML file. The page's script picks its view by the data's "schema".
std::string ToHtml(Json data);

}  // namespace stepscope::html
