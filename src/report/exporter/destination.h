#pragma once

#include <filesystem>

#include "report/exporter/exporter.h"

namespace stepscope::exporter {

bool IsOwnExport(const std::filesystem::path& file);

// Throws InputError if the file cannot hold the format.
void CheckDestination(const Options& options);

// Beside the file, where there must be room anyway: the system's temporary folder is often small, or in memory.
std::filesystem::path ScratchFolder(const Options& options);

// Whether a later command on one of the input folders would find the export among the traces.
bool LandsAmongInputs(const runs::Request& request, const Options& options);

}  // namespace stepscope::exporter
