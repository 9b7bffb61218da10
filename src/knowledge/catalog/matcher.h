#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/pattern.h"
#include "knowledge/catalog/category.h"

namespace stepscope::catalog {

// What a trace shows about one use of a kernel. Only the name is known in a graph replay or without stacks.
struct KernelFacts {
  std::string_view name;
  std::string_view outer_operator;  // "aiter::gemm_a16w16"
  std::string_view inner_operator;  // "aten::mm"
  std::string_view module;          // "Qwen3Attention/QKVParallelLinear"
  std::string_view site;            // "sglang/srt/layers/layernorm.py(120): forward_hip"
  bool is_transfer = false;         // A memcpy or memset event.
};

// A kernel as the catalogue's patterns see it. The text of `facts` must outlive it.
struct Kernel {
  KernelFacts facts;
  std::string identity;   // Its qualified name, or the name that an alias gives it.
  std::string arguments;  // Its template arguments.
  Category category = Category::kOther;
};

// Conditions on one kernel. Every condition that is set must hold.
struct Matcher {
  std::bitset<kCategoryCount> categories;
  Pattern name;
  Pattern except;
  Pattern arguments;
  Pattern inner_operator;
  Pattern context;  // Either operator, the module or the site.

  bool Matches(const Kernel& kernel) const;
};

// A named class of kernels, such as "kv_write", defined under [role] in a catalogue file. A kernel has the tag if any
// matcher matches it.
struct Tag {
  std::vector<Matcher> matchers;

  bool Matches(const Kernel& kernel) const;
};

}  // namespace stepscope::catalog
