#include "knowledge/llm/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/core/numbers.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::llm {
namespace {

struct ModuleRule {
  Role role = Role::kNone;
  Division division = Division::kByRole;
  bool expands_values = false;
  Pattern pattern;
};

void ReadTable(const TableReader& table, ModuleRule& rule) {
  table.Read({{"role", rule.role},
              {"division", rule.division},
              {"expands_values", rule.expands_values},
              {"pattern", rule.pattern}});
}

struct TensorNames {
  Pattern other_models, minor, values, prefix, layer, embedding, head;
  std::vector<Pattern> scales;
  std::vector<ModuleRule> modules;
};

const TensorNames& NamesOfTensors() {
  static const TensorNames names = [] {
    TensorNames read;
    TableReader::Parse({"checkpoints.toml", ResourceContent("checkpoints.toml")}, [&](const TableReader& table) {
      table.Read({{"other_models", read.other_models},
                  {"minor", read.minor},
                  {"values", read.values},
                  {"scales", read.scales},
                  {"prefix", read.prefix},
                  {"layer", read.layer},
                  {"embedding", read.embedding},
                  {"head", read.head},
                  {"module", read.modules}});
    });
    return read;
  }();
  return names;
}

std::size_t LengthOfGroup(const Pattern& pattern, const std::string& text, const char* group) {
  std::optional<Pattern::Groups> groups = pattern.Match(text);
  return groups ? (*groups)[group].size() : 0;
}

double BytesOfAll(const std::vector<Tensor>& tensors) {
  double bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.bytes * tensor.copies;
  return bytes;
}

class WeightPlacer {
 public:
  WeightPlacer(const Checkpoint& checkpoint, std::size_t layers) : checkpoint_(checkpoint), layers_(layers) {}

  Weights Place(double hidden) {
    for (auto& [name, module] : GroupIntoModules()) {
      if (!module.values.empty()) PlaceModule(name, std::move(module));
    }
    if (const std::string problem = FindProblem(hidden); !problem.empty())
      return {.description =
                  "The weights' sizes come from the config, because the checkpoint cannot be used. " + problem};
    // A model with tied embeddings has no head of its own, unless it is one of the tensors without a role.
    if (embedding_ && !has_stranger_outside_layers_ && Count(Role::kLmHead) == 0) placed_.push_back(*embedding_);
    return {checkpoint_.is_gguf, std::move(placed_), strangers_.empty(), DescribeSource()};
  }

 private:
  std::map<std::string, StoredModule> GroupIntoModules() {
    std::map<std::string, StoredModule> modules;
    for (const Tensor& tensor : checkpoint_.tensors) {
      const std::string& name = tensor.name;
      if (names_.other_models.FoundIn(name)) {
        unread_bytes_ += tensor.bytes * tensor.copies;
      } else if (!names_.minor.FoundIn(name)) {
        std::size_t suffix = 0;
        for (const Pattern& scale : names_.scales) suffix = std::max(suffix, LengthOfGroup(scale, name, "suffix"));
        if (suffix > 0) {
          modules[name.substr(0, name.size() - suffix)].scales.push_back(tensor);
        } else if (tensor.shape.size() > 1 && tensor.bytes > 0 && tensor.elements() > 0) {
          modules[name.substr(0, name.size() - LengthOfGroup(names_.values, name, "suffix"))].values.push_back(tensor);
        }
      }
    }
    return modules;
  }

  void PlaceModule(const std::string& name, StoredModule module) {
    const double bytes = BytesOfAll(module.values) + BytesOfAll(module.scales);
    module.name = name.substr(LengthOfGroup(names_.prefix, name, "prefix"));
    std::string kind = module.name;
    if (std::optional<Pattern::Groups> in_layer = names_.layer.Match(module.name)) {
      module.layer = ParseNumber<std::size_t>((*in_layer)["layer"]).value_or(layers_);
      if (module.layer >= layers_) {
        unread_bytes_ += bytes;
        return;
      }
      kind = (*in_layer)["module"];
      module.name = fmt::format("layers.{}.{}", module.layer, kind);
      ApplyRule(kind, module);
      if (module.role != Role::kNone) layers_found_.insert(module.layer);
    } else if (names_.head.FoundIn(module.name) || names_.embedding.FoundIn(module.name)) {
      module.role = Role::kLmHead;
      module.name = "lm_head";
      if (!names_.head.FoundIn(kind)) {
        embedding_ = std::move(module);
        return;
      }
    } else {
      has_stranger_outside_layers_ = true;
    }
    if (module.role == Role::kNone) {
      strangers_[kind] += bytes;
    } else {
      has_repeats_ |= !placed_names_.insert(module.name).second;
      placed_.push_back(std::move(module));
    }
  }

  void ApplyRule(const std::string& kind, StoredModule& module) const {
    const auto rule =
        std::ranges::find_if(names_.modules, [&](const ModuleRule& each) { return each.pattern.FoundIn(kind); });
    if (rule == names_.modules.end()) return;
    // A stack of matrices under an MLP's name is a set of experts, of which a step reads only some.
    const bool is_mlp = rule->role == Role::kGateUp || rule->role == Role::kDown;
    if (is_mlp && module.values[0].shape.size() > 2) return;
    module.role = rule->role;
    module.division = rule->division;
    module.expands_values = rule->expands_values;
  }

  std::ptrdiff_t Count(Role role) const { return std::ranges::count(placed_, role, &StoredModule::role); }

  std::string FindProblem(double hidden) const {
    const std::string& source = checkpoint_.source;
    if (!checkpoint_.problem.empty()) return checkpoint_.problem;
    if (has_repeats_) return fmt::format("{} holds more than one language model.", source);
    if (layers_found_.size() < layers_) {
      return fmt::format("{} has tensors with known names for {} of the config's {}.", source, layers_found_.size(),
                         FormatCount(static_cast<std::int64_t>(layers_), "layer"));
    }
    // The width of a packed embedding says nothing of the hidden size.
    if (embedding_ && embedding_->scales.empty() && embedding_->values[0].shape.back() != hidden) {
      return fmt::format("The embedding in {} has a width of {}, and the config's hidden size is {}.", source,
                         embedding_->values[0].shape.back(), hidden);
    }
    return "";
  }

  std::string DescribeSource() const {
    const auto in_words = [](double bytes) { return FormatBytes(std::llround(std::min(bytes, 1e18))); };
    std::string text = fmt::format("The weights' sizes come from the {} headers in {}.",
                                   checkpoint_.is_gguf ? "GGUF" : "safetensors", checkpoint_.source);
    if (unread_bytes_ > 0) {
      text += fmt::format(" Draft layers, lookup tables and the parts for other media ({}) are not counted.",
                          in_words(unread_bytes_));
    }
    if (strangers_.empty()) return text;
    constexpr std::size_t kMostNamed = 4;
    std::vector<std::pair<std::string, double>> largest(strangers_.begin(), strangers_.end());
    std::ranges::stable_sort(largest, std::greater(), [](const auto& entry) { return entry.second; });
    std::vector<std::string> named;
    double total = 0;
    for (const auto& [kind, bytes] : largest) {
      total += bytes;
      if (named.size() < kMostNamed) named.push_back(Shorten(Printable(kind), 80));
    }
    return text + fmt::format(" The floor leaves out {} of tensors whose role is not known: {}{}.", in_words(total),
                              Join(named, ", "), largest.size() > kMostNamed ? " and others" : "");
  }

  const TensorNames& names_ = NamesOfTensors();
  const Checkpoint& checkpoint_;
  const std::size_t layers_;
  std::vector<StoredModule> placed_;
  std::set<std::string> placed_names_;
  std::set<std::size_t> layers_found_;
  std::optional<StoredModule> embedding_;
  std::map<std::string, double> strangers_;  // The bytes of the modules that have no role, by their name in a layer.
  double unread_bytes_ = 0;
  bool has_stranger_outside_layers_ = false, has_repeats_ = false;
};

}  // namespace

Weights PlaceWeights(const Checkpoint& checkpoint, std::size_t layers, double hidden) {
  return WeightPlacer(checkpoint, layers).Place(hidden);
}

}  // namespace stepscope::llm
