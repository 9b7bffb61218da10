#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/core/pattern.h"

namespace stepscope::llm {

// How numbers are stored.
struct Format {
  std::string name = "bf16";
  double bytes = 2;  // Of one, with its share of scales where those count.
  // The types in which it may be multiplied, as a GPU's peak rates name them: the first that the GPU has is taken.
  std::vector<std::string> arithmetic = {"bf16", "fp16"};
};

// From the name of a type, as configs and launch flags spell it. Nothing for "auto" and for one that is not known.
std::optional<Format> FormatNamed(std::string_view name);

// Which of a model's matrices are quantised, and how.
class Quantization {
 public:
  Quantization() = default;
  // A config's `quantization_config`, or the `quantization` of an hf_quant_config.json.
  explicit Quantization(const Json& description);

  // As the config calls it; empty for a model that is not quantised.
  const std::string& method() const { return method_; }
  // Nothing for a method that is not known.
  const std::optional<Format>& weights() const { return weights_; }
  const std::optional<Format>& cache() const { return cache_; }
  // `module` is a checkpoint's name without "model.": "layers.3.self_attn.q_proj", "lm_head".
  bool Covers(const std::string& module) const;

 private:
  void LeaveOut(const std::string& pattern);

  std::string method_;
  std::optional<Format> weights_, cache_;
  bool covers_head_ = false;
  std::set<std::string, std::less<>> names_;  // Left out, as are those that the next two match.
  std::vector<std::string> wildcards_;
  std::vector<Pattern> expressions_;
};

}  // namespace stepscope::llm
