#pragma once

#include "report/triage_report.h"

namespace stepscope::report {

// The kernel, overlap and fusion tables, or without GPU events the operator table.
void AppendStageTables(render::Document& document, const tables::Result& trace, const tables::StageTables& stage,
                       const TriageOptions& options);

}  // namespace stepscope::report
