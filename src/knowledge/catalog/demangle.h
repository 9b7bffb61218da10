#pragma once

#include <string>
#include <string_view>

namespace stepscope::catalog {

// The qualified name and template arguments of an Itanium symbol; any other text comes back unchanged.
//
// Kineto leaves a name mangled where the C++ runtime's demangler failed on it (Clang's bfloat16 and template
// parameter declarations, symbols over 1,024 characters), so that demangler is of no use here. This one never gives
// up and runs in linear time, at the price of leaving back-references as "_".
std::string DemangleLoosely(std::string_view symbol);

}  // namespace stepscope::catalog
