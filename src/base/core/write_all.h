#pragma once

#include <string_view>

namespace stepscope {

// Writes all the bytes, even after a signal or if another program made the descriptor non-blocking. Returns 0 or an
// errno.
int WriteAll(int descriptor, std::string_view bytes);

}  // namespace stepscope
