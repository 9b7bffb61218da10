#pragma once

#include "app/api/input.h"
#include "base/core/warning.h"

namespace CLI {
class App;
}

namespace stepscope::cli {

// Adds the flags that say how traces are read, such as --mapping-input and --strict.
void AddReadingFlags(CLI::App& app, api::Input& input);
// Adds the reading flags, and PATH and --input, which name the traces.
void AddInputFlags(CLI::App& app, api::Input& input);
void AddMinShareFlag(CLI::App& app, double& percent);

// Call this before reading traces. A thread's heap otherwise grows one page at a time, with a system call for each.
void GrowHeapInLargeSteps();

// Prints to standard error. If many warnings have the same code, only the first few are shown.
void PrintWarnings(const Warnings& warnings);

}  // namespace stepscope::cli
