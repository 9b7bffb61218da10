#pragma once

#include <filesystem>

namespace stepscope::runs {

// Whether the file starts as a trace does, and not as a summary, a log or other JSON.
bool LooksLikeTrace(const std::filesystem::path& path);

}  // namespace stepscope::runs
