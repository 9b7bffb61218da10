#pragma once

#include <string>

#include "base/core/json.h"

// Both functions return a /signals document, or throw an Error that gives the remedy.
namespace stepscope::top {

// Asks a running `stepscope run`. `window` is a duration, or "all" for the whole run.
Json FetchSignals(const std::string& address, const std::string& window);
// Reads a state that `stepscope run` saved.
Json ReadSignals(const std::string& file);

}  // namespace stepscope::top
