#pragma once

#include "knowledge/engines/change.h"
#include "knowledge/engines/engine.h"
#include "serving/server/shell_words.h"

namespace stepscope::server {

// Applies one change to a launch command, and keeps every other setting.
//
// A flag or variable that is already there keeps its position and takes the new value. A dotted flag is merged with the
// JSON that it would otherwise replace. To remove a flag that a config file sets, its opposite is added or, if it has
// none, the file is replaced by its other flags.
//
// The command must accept more flags. `preset` holds the flags that a launch script passes before the command's own.
// Throws InputError, with the reason, if no command can make the change.
Words ApplyChange(Words words, const engines::Engine& engine, const engines::Change& change, const Words& preset = {});

}  // namespace stepscope::server
