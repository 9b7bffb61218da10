#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "knowledge/llm/module_names.h"

namespace stepscope::llm {

// How numbers are stored.
struct Format {
  std::string name = "bf16";
  double bytes = 2;  // Per number, including its share of the scales where those are significant.
  // The types in which it can be multiplied, named as in a GPU's peak rates. The first that the GPU has is used.
  std::vector<std::string> arithmetic = {"bf16", "fp16"};

  bool operator==(const Format&) const = default;
};

// Parses a type's name as configs and flags spell it. Returns nothing for "auto" or an unknown name.
std::optional<Format> FormatNamed(std::string_view name);

// Says which of a model's matrices are quantised, and how.
class Quantization {
 public:
  Quantization() = default;
  // Takes a config's `quantization_config`, or the `quantization` of an hf_quant_config.json.
  // `expert_type` is the config's expert_dtype, if it has one.
  explicit Quantization(const Json& description, const std::string& expert_type = "");

  // Returns the config's name for the method, or an empty string if the model is not quantised.
  const std::string& method() const { return method_; }
  const std::optional<Format>& cache() const { return cache_; }
  // Returns the module's format, which is `plain` if it is not quantised, or null if it is not known. `module` has the
  // most common spelling, without "model.", such as "layers.3.self_attn.q_proj" or "lm_head".
  const Format* FormatOf(const std::string& module, const Format& plain) const;

 private:
  // A format that the description gives to some modules. It is empty if it is not known.
  struct Group {
    std::optional<Format> format;
    ModuleSet modules;
  };

  void ReadExclusions(const Json& description);
  void ReadGroups(const Json& description);
  void AddToGroup(const std::optional<Format>& format, const std::string& pattern);

  std::string method_;
  std::optional<Format> weights_, cache_;
  std::optional<Group> experts_;   // Only its format is used.
  std::optional<Format> skipped_;  // The format of what Model Optimizer skipped, if it began with a quantised model.
  std::vector<Group> groups_;
  ModuleSet excluded_;
  ModuleSpelling spelling_;
  bool covers_head_ = false;
  bool covers_only_groups_ = false;
  bool is_readable_ = true;
};

}  // namespace stepscope::llm
