#pragma once

#include "report/sections/triage_report.h"

namespace stepscope::sections {

// Appends the kernel, overlap and fusion tables, or the operator table if the trace has no GPU events.
void AppendStageTables(render::Document& document, const kernels::Result& trace, const kernels::StageTables& stage,
                       const TriageOptions& options);
Json StageTablesJson(const kernels::StageTables& stage, const TriageOptions& options, JsonFor reader);

}  // namespace stepscope::sections
