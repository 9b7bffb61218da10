#include "knowledge/llm/module_names.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>

#include "base/core/text.h"

namespace stepscope::llm {
namespace {

// The number of patterns is limited, because each is tried on every layer's modules.
constexpr std::size_t kMaxPatterns = 2000;

using Spellings = std::vector<std::string_view>;

// Each row has the most common word, and then the others that checkpoints use for it.
const std::vector<Spellings>& ModuleSynonyms() {
  static const std::vector<Spellings> rows = {{"self_attn", "attn", "attention"},
                                              {"mlp", "feed_forward", "ffn"},
                                              {"shared_experts", "shared_expert", "share_expert", "shared_mlp"},
                                              {"q_proj", "qkv_proj", "wq"},
                                              {"k_proj", "qkv_proj", "wk"},
                                              {"v_proj", "qkv_proj", "wv"},
                                              {"o_proj", "wo"},
                                              {"in_proj_qkv", "in_proj_qkvz"},
                                              {"q_a_proj", "fused_qkv_a_proj"},
                                              {"kv_a_proj_with_mqa", "fused_qkv_a_proj"},
                                              {"gate_proj", "gate_up_proj", "w1"},
                                              {"up_proj", "gate_up_proj", "w3"},
                                              {"down_proj", "w2"},
                                              {"lm_head", "head"}};
  return rows;
}

bool IsUsualWord(std::string_view word) {
  static const std::set<std::string_view> others = {"layers",
                                                    "mixer",
                                                    "linear_attn",
                                                    "block_sparse_moe",
                                                    "moe",
                                                    "experts",
                                                    "gate",
                                                    "q_b_proj",
                                                    "kv_b_proj",
                                                    "in_proj",
                                                    "in_proj_z",
                                                    "out_proj",
                                                    "in_proj_a",
                                                    "in_proj_b",
                                                    "in_proj_ba",
                                                    "wq_a",
                                                    "wq_b",
                                                    "wkv",
                                                    "wo_a",
                                                    "wo_b",
                                                    "g_proj",
                                                    "fc1_latent_proj",
                                                    "fc2_latent_proj"};
  const auto in_row = [&](const Spellings& row) { return std::ranges::count(row, word) > 0; };
  return word.find_first_not_of("0123456789") == word.npos || others.contains(word) ||
         std::ranges::any_of(ModuleSynonyms(), in_row);
}

}  // namespace

bool ModuleSet::Add(const std::string& pattern) {
  // Checkpoints differ in the prefix before "layers".
  const std::string name = Replaced(Replaced(Replaced(pattern, "language_model.", ""), "backbone.", ""), "model.", "");
  const bool is_expression = pattern.starts_with("re:");
  if (!is_expression && !Contains(name, "*")) {
    names_.insert(name);
    const bool is_of_another_model = name.starts_with("mtp") || Contains(name, "vis") || Contains(name, "audio");
    has_strange_name_ |= !is_of_another_model && !std::ranges::all_of(Split(name, '.'), IsUsualWord);
    return true;
  }
  if (wildcards_.size() + expressions_.size() >= kMaxPatterns) return false;
  if (!is_expression) {
    wildcards_.push_back(name);
    return true;
  }
  Pattern expression(Replaced(Replaced(pattern.substr(3), R"(language_model\.)", ""), "backbone", "model"));
  if (!expression.Error().empty()) return false;
  expressions_.push_back(std::move(expression));
  return true;
}

bool ModuleSet::Has(const std::string& module) const {
  // An entry may name any consecutive parts of the module, such as "layers.3", "self_attn" or "mlp.experts".
  const std::vector<std::string_view> parts = Split(module, '.');
  for (std::size_t first = 0; first < parts.size(); ++first) {
    for (std::size_t last = first; last < parts.size(); ++last) {
      const std::string run(parts[first].begin(), parts[last].end());
      const auto matches = [&](const std::string& wildcard) { return fnmatch(wildcard.c_str(), run.c_str(), 0) == 0; };
      if (names_.contains(run) || (first == 0 && std::ranges::any_of(wildcards_, matches))) return true;
    }
  }
  const std::string whole = parts.size() == 1 ? module : "model." + module;
  return std::ranges::any_of(expressions_, [&](const Pattern& expression) { return expression.FoundIn(whole); });
}

void ModuleSpelling::Learn(const std::string& pattern) {
  // A vision tower has names of its own, which say nothing about the language model's.
  if (Contains(pattern, "vis") || Contains(pattern, "audio")) return;
  std::string spaced = pattern;
  std::ranges::replace_if(
      spaced, [](unsigned char each) { return std::isalnum(each) == 0 && each != '_'; }, ' ');
  for (const std::string_view word : Split(spaced, ' ')) words_.emplace(word);
}

std::string ModuleSpelling::Of(const std::string& module) const {
  const auto first_used = [&](const Spellings& spellings, std::string_view otherwise) {
    const auto used = std::ranges::find_if(spellings, [&](std::string_view each) { return words_.contains(each); });
    return used == spellings.end() ? otherwise : *used;
  };
  const bool is_routed = Contains(module, ".experts."), of_experts = Contains(module, "experts.");
  std::vector<std::string> parts;
  for (std::string_view word : Split(module, '.')) {
    // A model with experts may use one word in its dense layers and another in the rest.
    if (word == "mlp" && of_experts) word = first_used({"block_sparse_moe", "moe"}, word);
    if (word == "down_proj" && is_routed) word = first_used({"w2"}, word);
    const auto row = std::ranges::find(ModuleSynonyms(), word, [](const Spellings& each) { return each.front(); });
    parts.emplace_back(row == ModuleSynonyms().end() ? word : first_used(*row, word));
  }
  return Join(parts, ".");
}

}  // namespace stepscope::llm
