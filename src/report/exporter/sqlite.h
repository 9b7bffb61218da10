#pragma once

#include <filesystem>

#include "report/exporter/extract.h"

namespace stepscope::exporter {

// The tables of resources/export/schema.sql. The file appears only when it is whole.
void WriteSqlite(const Parts& parts, const std::filesystem::path& file);

}  // namespace stepscope::exporter
