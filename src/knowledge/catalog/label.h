#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stepscope::catalog {

// The short form of a kernel's name that people read: demangled, with its data type and tile sizes but no other
// template arguments. One printable line of at most 60 characters, whatever the name holds.
std::string KernelLabel(std::string_view name);

// KernelLabel of each name. Where different names get one label, what tells them apart follows in brackets.
std::vector<std::string> DistinctLabels(const std::vector<std::string_view>& names);

}  // namespace stepscope::catalog
