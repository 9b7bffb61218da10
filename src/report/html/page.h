#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "report/html/views.h"
#include "report/sections/explain_report.h"
#include "report/sections/triage_report.h"

// The HTML report: one file that holds resources/web and the data. docs/reference/html.md describes it.
namespace stepscope::html {

// The data of the page that triage and explain share. `details` has one for each of the run's traces. The page holds
// every row, so that a search finds the small ones too; those under `min_share` start folded.
nlohmann::ordered_json TracePage(const triage::RunAnalysis& run, const std::vector<Detail>& details,
                                 sections::TriageOptions triage_options, sections::ExplainOptions explain_options,
                                 double min_share);

// The timeline and the flame graphs of the traces `with_flames`, in at most about `bytes` of text.
nlohmann::ordered_json DetailJson(const std::vector<PageTrace>& traces, const std::vector<View>& views,
                                  const std::vector<std::size_t>& with_flames, std::size_t bytes);

// Cuts long lists and strings until the text has at most `bytes`, or lists are down to a few rows. Beside a list
// "rows" that it cuts, "rows_left_out" counts what went. Returns the size of the text.
std::size_t Fit(nlohmann::ordered_json& json, std::size_t bytes);

// One line of JSON that can stand inside a script element.
std::string EmbeddedJson(const nlohmann::ordered_json& json);

// The page picks its view by the data's "schema".
std::string ToHtml(nlohmann::ordered_json data);

}  // namespace stepscope::html
