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
  double bytes = 2;  // Per number, including its share of the scales where those are significant.
  // The types in which it can be multiplied, named as in a GPU's peak rates. The first that the GPU has is used.
  std::vector<std::string> arithmetic = {"bf16", "fp16"};
};

// Parses a type's name as configs and flags spell it. Returns nothing for "auto" or an unknown name.
std::optional<Format> FormatNamed(std::string_view name);

// Says which of a model's matrices are quantised, and how.
class Quantization {
 public:
  Quantization() = default;
  // Takes a config's `quantization_config`, or the `quantization` of an hf_quant_config.json.
  explicit Quantization(const Json& description);

  // Returns the config's name for the method, or an empty string if the model is not quantised.
  const std::string& method() const { return method_; }
  // Returns nothing if the method is not known.
  const std::optional<Format>& weights() const { return weights_; }
  const std::optional<Format>& cache() const { return cache_; }
  // `module` is a name from the checkpoint without "model.", such as "layers.3.self_attn.q_proj" or "lm_head".
  bool Covers(const std::string& module) const;

 private:
  void Exclude(const std::string& pattern);

  std::string method_;
  std::optional<Format> weights_, cache_;
  bool covers_head_ = false;
  std::set<std::string, std::less<>> names_;  // These three select the modules that are not quantised.
  std::vector<std::string> wildcards_;
  std::vector<Pattern> expressions_;
};

}  // namespace stepscope::llm
