#pragma once

#include <filesystem>

#include "analysis/triage/run_analysis.h"
#include "report/exporter/extract.h"

namespace stepscope::exporter {

// Writes the tables of resources/export/schema.sql. The file appears only when it is complete.
void WriteSqlite(const ExportedRun& run, const triage::RunAnalysis& analysis, const std::filesystem::path& file);

}  // namespace stepscope::exporter
