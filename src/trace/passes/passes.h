#pragma once

#include <string_view>
#include <vector>

#include "knowledge/llm/role.h"
#include "trace/model/trace.h"
#include "trace/passes/traits.h"

// Divides one step's launches into forward passes and layers, and gives each launch a role. Only the order of the
// launches is used, not their times, so steps that launch the same kernels can share a result. Throughout, `launches`
// holds an index into `traits` for each launch, and a position is an index into `launches`.
namespace stepscope::passes {

using model::kNoRow;
using model::Row;

enum class Method : std::uint8_t { kModules, kSequence };
constexpr auto NamesOf(Method) {
  using enum Method;
  return std::to_array<Named<Method>>({{kModules, "modules"}, {kSequence, "kernel_sequence"}});
}

struct Layer {
  std::vector<Row> positions;  // Ascending.
  std::string_view type;       // The layer's module class, if the trace has modules.
};

struct Pass {
  Method method = Method::kSequence;
  std::vector<Layer> layers;
};

// Returns every run of two or more layers, including those of a draft model or an image encoder.
std::vector<Pass> PassesBySequence(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits);

// Returns a role for each launch, from its position in its layer. `streams` holds each launch's stream.
std::vector<llm::Role> RolesByPosition(const std::vector<Row>& launches, const std::vector<Row>& streams,
                                       const std::vector<KernelTraits>& traits);

// A half-open range of positions.
struct Range {
  Row begin = 0, end = 0;
};

// Hashes a sequence of launches, so that the result for a step can be cached.
struct HashBytes {
  template <typename T>
  std::size_t operator()(const std::vector<T>& items) const {
    static_assert(std::has_unique_object_representations_v<T>);
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)});
  }
};

}  // namespace stepscope::passes
