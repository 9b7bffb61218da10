#pragma once

#include "import/source.h"

namespace stepscope::import {

// Inflates every member. Where the stream is cut or corrupt it gives all that came before and notes why in `state`.
std::unique_ptr<Source> Gunzip(std::unique_ptr<Source> compressed, SourceState& state);

}  // namespace stepscope::import
