#pragma once

#include <string>
#include <string_view>

namespace stepscope::accuracy {

// In hexadecimal.
std::string Sha256(std::string_view bytes);

}  // namespace stepscope::accuracy
