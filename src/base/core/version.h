#pragma once

#include <string_view>

namespace stepscope {

std::string_view Version();

// Compares releases such as "0.5.9.post1". Returns false if either is empty or 0.0.0, as for a build from source.
bool IsOlder(std::string_view version, std::string_view than);

}  // namespace stepscope
