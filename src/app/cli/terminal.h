#pragma once

#include <string_view>

#include "base/core/progress.h"
#include "base/render/document.h"

namespace stepscope::cli {

using render::TerminalStyle;

// Obeys NO_COLOR and COLUMNS. Output that is not a terminal has no colour, and has a width only if COLUMNS gives one.
TerminalStyle StyleOf(int descriptor);

// These print to standard error, as in "stepscope: warning: ...". Control characters other than newlines are escaped.
void PrintNote(std::string_view message);
void PrintWarning(std::string_view message);
void PrintError(std::string_view message);

// Returns a Progress that shows notes, warnings and a progress bar on standard error. The bar appears only on a
// terminal, and only once its task has lasted half a second.
Progress& TerminalProgress();

}  // namespace stepscope::cli
