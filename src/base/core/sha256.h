#pragma once

#include <string>
#include <string_view>

namespace stepscope {

// Returns the digest as 32 raw bytes.
std::string Sha256(std::string_view bytes);
// Returns the digest as 64 lower-case hexadecimal digits.
std::string Sha256Hex(std::string_view bytes);

}  // namespace stepscope
