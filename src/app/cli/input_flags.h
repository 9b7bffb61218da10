#pragma once

#include <string>
#include <vector>

#include "app/api/input.h"
#include "base/core/warning.h"

namespace CLI {
class App;
}

namespace stepscope::cli {

// How traces are read: --mapping-input, --framework, --catalog, --strict, --threads and --max-memory.
void AddReadingFlags(CLI::App& app, api::Input& input);
// Those and PATH..., with its other spellings --input and --formal-input.
void AddInputFlags(CLI::App& app, api::Input& input);
// --min-share, in per cent.
void AddMinShareFlag(CLI::App& app, double& percent);
void AddModelConfigFlag(CLI::App& app, std::string& name);

// Before reading traces. A thread's heap otherwise grows a page at a time, with a system call for each.
void GrowHeapInLargeSteps();

// On standard error. Where many files have the same fault, the first few stand for all.
void PrintWarnings(const Warnings& warnings);

}  // namespace stepscope::cli
