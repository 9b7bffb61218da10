#pragma once

#include <string_view>

namespace stepscope {

// Goes on after a signal, and waits for a descriptor that another program made non-blocking. Returns 0 or an errno.
int WriteAll(int descriptor, std::string_view bytes);

}  // namespace stepscope
