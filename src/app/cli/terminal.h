#pragma once

#include <string_view>

#include "base/core/progress.h"
#include "base/render/document.h"

namespace stepscope::cli {

using render::TerminalStyle;

// Follows NO_COLOR and COLUMNS. What is not a terminal has no colour, and a width only if COLUMNS gives one.
TerminalStyle StyleOf(int descriptor);

// A line on standard error, such as "stepscope: warning: ...". The message may span lines; it is made printable.
void PrintNote(std::string_view message);
void PrintWarning(std::string_view message);
void PrintError(std::string_view message);

// Notes, warnings and a progress bar on standard error. The bar shows only on a terminal, and only once its task has
// lasted half a second.
Progress& TerminalProgress();

}  // namespace stepscope::cli
