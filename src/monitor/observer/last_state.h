#pragma once

#include <filesystem>
#include <vector>

#include "base/core/progress.h"

namespace stepscope::observer {

struct Setup;

// Saves the last /signals document once the engine has exited. To keep the engine's console clean, it prints the exit
// and the document's path only on a terminal, after a crash, or when lingering.
void ReportExit(Setup& setup, bool lingers, Progress& progress);

// Returns the saved states in the runtime folder, oldest first.
std::vector<std::filesystem::path> SavedStates();

}  // namespace stepscope::observer
