#pragma once

#include <cstddef>
#include <string>

#include "diagnosis/servers/analysis.h"
#include "report/sections/columns.h"
#include "report/sections/server_figures.h"

// The tables of a server's decode steps and phases.
namespace stepscope::sections {

// Each of these appends a heading that ends in `suffix`, and up to `limit` rows, or all of them if that is 0. It
// appends nothing if there are no rows.
void AppendDecodeSteps(render::Document& document, const servers::Analysis& analysis, const std::string& suffix,
                       std::size_t limit);
void AppendPhases(render::Document& document, const servers::Analysis& analysis, const std::string& suffix,
                  std::size_t limit);

// These return the sentences that say how to read each table.
std::string DescribeDecodeSteps(const servers::Analysis& analysis);
std::string DescribePhases(const servers::Analysis& analysis);

Json DecodeStepsJson(const servers::Analysis& analysis, JsonFor reader);
Json PhasesJson(const servers::Analysis& analysis, JsonFor reader);
Json FiguresJson(const StretchFigures& figures);

}  // namespace stepscope::sections
