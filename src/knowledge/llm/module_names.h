#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/core/pattern.h"

// Matches a model's modules against the names and patterns in a description of its quantisation. A module's name has
// no "model." before it, as in "layers.3.self_attn.q_proj".
namespace stepscope::llm {

class ModuleSet {
 public:
  // Takes a name, a shell wildcard, or "re:" and a regular expression. Returns false if it is invalid or one too many.
  bool Add(const std::string& pattern);
  bool Has(const std::string& module) const;
  // Returns true if a name seems to be that of a layer's matrix, and is spelt in a way that we do not know.
  bool has_strange_name() const { return has_strange_name_; }

 private:
  std::set<std::string, std::less<>> names_;
  std::vector<std::string> wildcards_;
  std::vector<Pattern> expressions_;
  bool has_strange_name_ = false;
};

// Checkpoints name the same module differently, such as "mlp", "ffn" or "feed_forward". This learns which words one
// checkpoint uses.
class ModuleSpelling {
 public:
  void Learn(const std::string& pattern);
  // Respells a module that has the most common names.
  std::string Of(const std::string& module) const;

 private:
  std::set<std::string, std::less<>> words_;
};

}  // namespace stepscope::llm
