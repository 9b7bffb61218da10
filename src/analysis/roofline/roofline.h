#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "knowledge/catalog/catalog.h"
#include "trace/timeline/timeline.h"

// Measures how close GEMMs, attention and MoE experts come to the GPU's peak rates. No kernel is in two entries.
namespace stepscope::roofline {

enum class Kind : std::uint8_t { kGemm, kAttention, kMoe };
constexpr auto NamesOf(Kind) {
  using enum Kind;
  return std::to_array<Named<Kind>>({{kGemm, "gemm"}, {kAttention, "attention"}, {kMoe, "moe"}});
}

enum class Bound : std::uint8_t { kMemory, kCompute };
constexpr auto NamesOf(Bound) {
  using enum Bound;
  return std::to_array<Named<Bound>>({{kMemory, "memory"}, {kCompute, "compute"}});
}

// The calls of one operator from one module with one shape, in one stage.
struct Entry {
  timeline::Stage stage = timeline::Stage::kOther;
  Kind kind = Kind::kGemm;
  std::string op;
  std::string module;                   // The path of classes, or empty.
  std::string kernel;                   // The label of its longest kernel.
  std::optional<std::int64_t> m, n, k;  // Tokens, output features, inner dimension. Only a GEMM has n and k.
  std::int64_t batch = 1;               // The number of multiplications in one call of a batched GEMM.
  std::string shape;                    // As shown to users: "32 x 6144 x 4096".
  std::string data_type;                // "bf16"; "bf16/w4" has 4-bit weights. Empty where not known.
  std::int64_t launches = 0;            // Operator calls.
  Nanos total = 0;
  Nanos per_step = 0;  // The total divided by the stage's steps.

  // These rates are total work over total time.
  std::optional<double> tflops, tb_per_s;
  std::optional<double> intensity;  // In FLOP per byte.
  // These three are either all known or all unknown.
  std::optional<Bound> bound;
  std::optional<double> share_of_roof;  // At most 1.
  std::optional<Nanos> above_roof;      // The time per step that running at the peak rate would save.

  double share_of_stage = 0;  // Its share of the own time of the stage's GPU events.
  std::string note;           // Says why a figure is not known, or what it assumes.
};

struct Result {
  std::optional<catalog::Gpu> gpu;
  std::vector<Entry> entries;      // By stage, then longest first.
  std::vector<std::string> notes;  // Each says what was not measured, and what to do.
};

Result Measure(const timeline::Timeline& timeline, const catalog::Catalog& catalog);

}  // namespace stepscope::roofline
