#pragma once

#include <string_view>
#include <vector>

#include "trace/model/trace.h"
#include "trace/passes/traits.h"

// Cutting one step's launches into layers. Times play no part, so steps that launch the same things share a result.
namespace stepscope::passes {

using model::kNoRow;
using model::Row;

enum class Method : std::uint8_t { kModules, kSequence };
constexpr auto NamesOf(Method) {
  using enum Method;
  return std::to_array<Named<Method>>({{kModules, "modules"}, {kSequence, "kernel_sequence"}});
}

// Positions in the step; `end` is past the last.
struct Range {
  Row begin = 0, end = 0;
};

struct Slice {
  std::vector<Row> positions;  // In the step's launches, ascending.
  std::string_view type;       // The layer's class, where modules tell.
};

struct Pass {
  Method method = Method::kSequence;
  std::vector<Slice> layers;
};

// Every run of two or more layers, a draft model's or an image encoder's too. `launches` are indexes into `traits`.
std::vector<Pass> PassesBySequence(const std::vector<Row>& launches, const std::vector<Traits>& traits);

// For finding steps that launch the same things.
struct HashBytes {
  template <typename T>
  std::size_t operator()(const std::vector<T>& items) const {
    static_assert(std::has_unique_object_representations_v<T>);
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)});
  }
};

}  // namespace stepscope::passes
