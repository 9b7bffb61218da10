#pragma once

#include "base/io/byte_source.h"

namespace stepscope::io {

// Inflates every member. Where the stream is cut or corrupt it gives all that came before and notes why in `state`.
std::unique_ptr<ByteSource> Gunzip(std::unique_ptr<ByteSource> compressed, SourceState& state);

}  // namespace stepscope::io
