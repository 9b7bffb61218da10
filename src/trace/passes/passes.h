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

// A half-open range of positions.
struct Range {
  Row begin = 0, end = 0;
};

struct Pass {
  Method method = Method::kSequence;
  std::vector<Layer> layers;
  // A block is one micro-batch's turn in one layer, from its input norm on. Only kSequence has them.
  std::vector<Range> blocks;
  int micro_batches = 1;  // How many take turns within this pass.
  // Nothing was sampled since the previous pass, so this one is probably the next micro-batch of the same prompt.
  bool continues = false;
};

// What a kernel does in a layer.
enum class Job : std::uint8_t {
  kUnknown,
  kGlue,
  kNorm,
  kGemm,
  kCompletesGemm,
  kMixer,
  kActivation,
  kExperts,
  kSampling
};

// A job that a kernel's place shows and its name does not.
struct InferredJob {
  Row kernel = 0;
  Job job = Job::kUnknown;
  bool ambiguous = false;  // Another kernel or job would fit as well, so the kernel itself gets no role.
};

// Everything that the order of the launches shows.
struct Structure {
  std::vector<Pass> passes;  // Every run of two or more layers, including those of a draft model or an image encoder.
  std::vector<InferredJob> inferred;
  bool composed = false;  // The layers are built from generic kernels (primitives.cc).
};

Structure FindStructure(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits);

inline std::vector<Pass> PassesBySequence(const std::vector<Row>& launches, const std::vector<KernelTraits>& traits) {
  return FindStructure(launches, traits).passes;
}

// These replace what a kernel's name implies by what its job does.
KernelTraits WithJob(const KernelTraits& named, Job job);
std::vector<KernelTraits> WithJobs(std::vector<KernelTraits> traits, const std::vector<InferredJob>& jobs);

// Returns a role for each launch, from its position in `structure`. `streams` holds each launch's stream.
std::vector<llm::Role> RolesByPosition(const std::vector<Row>& launches, const std::vector<Row>& streams,
                                       const std::vector<KernelTraits>& traits, const Structure& structure);

// Hashes a sequence of launches, so that the result for a step can be cached.
struct HashBytes {
  template <typename T>
  std::size_t operator()(const std::vector<T>& items) const {
    static_assert(std::has_unique_object_representations_v<T>);
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)});
  }
};

}  // namespace stepscope::passes
