#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "analysis/triage/run_analysis.h"
#include "report/exporter/extract.h"

namespace stepscope::sqlite {
class Database;
}

// The writers add to the run's warnings.
namespace stepscope::exporter {

class EventList;

// Writes Chrome JSON in the torch profiler's dialect, by calling `write` with one piece at a time.
void WritePerfetto(ExportedRun& run, const std::function<void(std::string_view)>& write);
void WriteRequestSlices(const std::vector<Load>& loads, EventList& list, Warnings& warnings);

// Writes the tables of resources/export/schema.sql. The file appears only when it is complete.
void WriteSqlite(ExportedRun& run, const triage::RunAnalysis& analysis, const std::filesystem::path& file);
void AddRequestTables(sqlite::Database& database, const ExportedRun& run, const triage::RunAnalysis& analysis,
                      Warnings& warnings);

}  // namespace stepscope::exporter
