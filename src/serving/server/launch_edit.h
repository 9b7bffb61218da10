// Makes one change to a launch line, so that the engine gets that change and keeps every other setting.
#pragma once

#include "knowledge/engines/change.h"
#include "knowledge/engines/engine.h"
#include "serving/server/shell_words.h"

namespace stepscope::server {

// A flag or variable that the line has keeps its place and takes the new value. A dotted flag is merged with the JSON
// that it would otherwise replace. A flag that is to go, and that comes from a file of options, is cancelled by its
// opposite, or else the file's other flags take the file's place on the line.
//
// The line must take more flags. `preset` holds the flags that a script gives the engine before the line's own.
// Throws InputError, with the reason, where no line can make the change.
Words Changed(Words words, const engines::Engine& engine, const engines::Change& change, const Words& preset = {});

}  // namespace stepscope::server
