#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "analysis/triage/run_analysis.h"
#include "report/exporter/extract.h"

namespace stepscope::exporter {

// Writes Chrome JSON in the torch profiler's dialect, by calling `write` with one piece at a time.
void WritePerfetto(const ExportedRun& run, const std::function<void(std::string_view)>& write);

// Writes the tables of resources/export/schema.sql. The file appears only when it is complete.
void WriteSqlite(const ExportedRun& run, const triage::RunAnalysis& analysis, const std::filesystem::path& file);

}  // namespace stepscope::exporter
