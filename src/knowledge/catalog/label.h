#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stepscope::catalog {

// Returns the short name that reports show. It is demangled, and keeps only the data type and tile sizes of the
// template arguments. It is always one printable line of at most 60 characters.
std::string KernelLabel(std::string_view name);

// Returns the label of each name. If different names share a label, the words that distinguish them follow in brackets.
std::vector<std::string> DistinctLabels(const std::vector<std::string_view>& names);

}  // namespace stepscope::catalog
