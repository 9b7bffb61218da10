#pragma once

#include "base/io/byte_source.h"

namespace stepscope::io {

// Decompresses every gzip member. If the stream is truncated or corrupt, it ends there and `state` says why.
std::unique_ptr<ByteSource> Gunzip(std::unique_ptr<ByteSource> compressed, SourceState& state);

}  // namespace stepscope::io
