#pragma once

#include <filesystem>

#include "trace/model/reading.h"

// What can be told of a file without keeping its events.
namespace stepscope::kineto {

// Whether it begins as a trace does.
bool Sniff(const std::filesystem::path& path);

// A gzipped trace grows under its final name, and may pause, so only its trailer proves it whole. A plain one is whole
// when its brackets close.
model::FileState CheckFile(const std::filesystem::path& path);

}  // namespace stepscope::kineto
