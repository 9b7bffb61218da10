#pragma once

#include <string>

#include "analysis/triage/rank_analysis.h"
#include "report/sections/columns.h"

// The sections of `explain` that describe one trace. Each has a text form and a JSON form, and a *_report.cc file that
// declares its columns for both. A `min_share` is from 0 to 1.
namespace stepscope::sections {

// If there are many steps, it lists only the outliers and the first few of each stage, unless `all` is set.
void Append(render::Document& document, const steps::Steps& steps, bool all);
Json StepsJson(const steps::Steps& steps, JsonFor reader);

void AppendIdle(render::Document& document, const triage::RankAnalysis& rank, double min_share);
Json ToJson(const steps::IdleTime& idle, JsonFor reader);
Json ToJson(const timeline::Idle& idle);

// A kind with less than `min_share` of the layers' time gets no list of kernels.
void Append(render::Document& document, const layers::Result& result, double min_share);
Json ToJson(const layers::Result& result, JsonFor reader = JsonFor::kUsers);

// Returns the fields "floor" and "floor_notes".
Json FloorJson(const floors::Result& result, JsonFor reader);
void Append(render::Document& document, const floors::Result& result);

// Entries with less than `min_share` of their stage's GPU time are left out.
void Append(render::Document& document, const roofline::Result& result, double min_share);
Json ToJson(const roofline::Result& result, double min_share = 0, JsonFor reader = JsonFor::kUsers);
// Returns the GPU's peak rates, and the notes on what could not be measured.
Json NotesToJson(const roofline::Result& result);

// `origin` says how the trace's profiler records ranges. It is shown if there are none.
void Append(render::Document& document, const steps::Ranges& ranges, const std::string& origin, double min_share);
Json RangesJson(const steps::Ranges& ranges, JsonFor reader);

void AppendDecisions(render::Document& document, const std::vector<timeline::Decision>& decisions);
Json DecisionsJson(const std::vector<timeline::Decision>& decisions);

}  // namespace stepscope::sections
