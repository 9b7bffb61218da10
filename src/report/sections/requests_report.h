#pragma once

#include <string>

#include "report/sections/columns.h"
#include "report/sections/server_report.h"

// The parts of triage's report that are about single requests.
namespace stepscope::sections {

// Returns the verdict on a server's requests. It names the run if there are several, and is empty if there is none.
std::string VerdictOf(const servers::Analysis& analysis);

// Appends the server's runs if it has several, and then up to `rows` of its slowest requests, or all if that is 0.
void AppendServerRequests(render::Document& document, const servers::Analysis& analysis, const std::string& suffix,
                          std::size_t rows);

// Returns a server's `requests`, which is null if it has none.
Json ServerRequestsJson(const servers::Analysis& analysis, JsonFor reader);
// Returns those of the server whose first finding harmed most requests, or else of the first server that has any.
Json MainRequestsJson(const ServerAnalyses& analyses, JsonFor reader);

}  // namespace stepscope::sections
