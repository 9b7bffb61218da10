#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stepscope::catalog {

// A kernel's name taken apart. The return type and the parameters are dropped.
struct KernelName {
  std::string scope;      // "vllm::moe", without anonymous namespaces.
  std::string own;        // "topkGatingSoftmax"
  std::string arguments;  // What stands between the outer angle brackets.
  // For a generic launcher (ATen's elementwise kernels, cutlass::device_kernel, ck_tile::kentry): the functor or
  // class that it runs, with its namespaces. Otherwise empty.
  std::string payload;

  // What patterns are matched against: "scope::own", then "<payload>" where there is one.
  std::string Identity() const;
};

// Linear in the name's length, of which it reads at most 16 KB.
KernelName ParseKernelName(std::string_view name);

// The qualified identifiers and the numbers of a text.
std::vector<std::string_view> SplitWords(std::string_view text);

// "b" of "a::b".
std::string_view Unqualified(std::string_view word);
// "bf16" for c10::BFloat16, __nv_bfloat16 and the like; empty for a word that is no data type.
std::string_view DataTypeName(std::string_view word);

inline bool IsDigit(char character) { return character >= '0' && character <= '9'; }

}  // namespace stepscope::catalog
