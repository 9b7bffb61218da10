#pragma once

#include "report/sections/triage_report.h"

namespace stepscope::sections {

// The kernel, overlap and fusion tables, or without GPU events the operator table.
void AppendStageTables(render::Document& document, const kernels::Result& trace, const kernels::StageTables& stage,
                       const TriageOptions& options);
Json StageTablesJson(const kernels::StageTables& stage, const TriageOptions& options, JsonFor reader);

}  // namespace stepscope::sections
