#pragma once

#include <string>

#include "base/core/json.h"

// Where a /signals document comes from. Both throw Error, with the remedy.
namespace stepscope::top {

// From a `stepscope run`. `window` is a duration, or "all" for the whole run.
Json FetchSignals(const std::string& address, const std::string& window);
// From a state that one saved.
Json ReadSignals(const std::string& file);

}  // namespace stepscope::top
