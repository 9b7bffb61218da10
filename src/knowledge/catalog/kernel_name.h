#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stepscope::catalog {

// A kernel's name taken apart. The return type and the parameters are dropped.
struct KernelName {
  std::string scope;      // "vllm::moe", without anonymous namespaces.
  std::string own;        // The unqualified name, such as "topkGatingSoftmax".
  std::string arguments;  // The text between the outer angle brackets.
  // If the kernel is a generic launcher, such as cutlass::device_kernel, this is the qualified name of the functor or
  // class that it runs. Otherwise it is empty.
  std::string payload;

  // Returns the text that patterns are matched against: "scope::own", followed by "<payload>" if there is one.
  std::string Identity() const;
};

// Reads at most 16 KB of the name, in linear time.
KernelName ParseKernelName(std::string_view name);

// Returns the qualified name and template arguments of an Itanium symbol. Any other text is returned unchanged.
//
// Kineto leaves a name mangled only if the C++ runtime's demangler failed on it (Clang's bfloat16, template parameter
// declarations, or over 1,024 characters), so that demangler cannot be used here. This one never fails and runs in
// linear time, but it leaves back-references as "_".
std::string DemangleLoosely(std::string_view symbol);

// Returns the qualified identifiers and the numbers in a text.
std::vector<std::string_view> SplitWords(std::string_view text);

// Returns "b" for "a::b".
std::string_view Unqualified(std::string_view word);
// Returns a short name, such as "bf16" for c10::BFloat16, or an empty string if the word is not a data type.
std::string_view DataTypeName(std::string_view word);

inline bool IsDigit(char character) { return character >= '0' && character <= '9'; }

}  // namespace stepscope::catalog
