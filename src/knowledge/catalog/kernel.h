#pragma once

#include <string>
#include <string_view>

#include "knowledge/catalog/category.h"

namespace stepscope::catalog {

// What a trace says of one use of a kernel. All but the name may be empty (graph replays, no stacks).
struct KernelFacts {
  std::string_view name;
  std::string_view outer_operator;  // "aiter::gemm_a16w16"
  std::string_view inner_operator;  // "aten::mm"
  std::string_view module;          // "Qwen3Attention/QKVParallelLinear"
  std::string_view site;            // "sglang/srt/layers/layernorm.py(120): forward_hip"
  bool is_transfer = false;         // A memcpy or memset event.
};

// A kernel as the catalogue's patterns see it. It refers to the text of the facts that it was made from.
struct Kernel {
  KernelFacts facts;
  std::string identity;   // Its own name, or what an alias says that it really is.
  std::string arguments;  // Its template arguments.
  Category category = Category::kOther;
};

}  // namespace stepscope::catalog
