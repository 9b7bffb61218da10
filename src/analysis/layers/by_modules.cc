#include "analysis/layers/by_modules.h"

#include <map>
#include <set>

#include "base/core/text.h"

// Layers are the children of one module that hold products and repeat or attend. Their classes may differ.
namespace stepscope::layers {
namespace {

using model::NameId;
using timeline::CallTree;

// Products between the layers mean that the modules cover only a part of each, as after torch.compile.
constexpr std::size_t kLayersPerStrayProduct = 2;

struct Content {
  bool product = false, mixer = false;
};
using Children = std::map<NameId, Content>;

Row ParentModule(const CallTree& tree, Row module) {
  return tree.Innermost(tree[module].parent, timeline::Role::kModule);
}

NameId NameOfModule(const CallTree& tree, Row module) { return module == kNoRow ? NameId::kNone : tree[module].name; }

std::string_view ClassOf(const CallTree& tree, NameId instance) {
  return timeline::ParseModule(tree.Text(instance)).value_or(timeline::ModuleInstance{}).type;
}

// By parent. A sliced trace has lost the outer modules, so the top level is a parent too.
std::map<NameId, Children> Families(const std::vector<Token>& tokens, const std::vector<Traits>& traits,
                                    const CallTree& tree) {
  std::map<NameId, Children> families;
  for (const Token& token : tokens) {
    const Traits& kernel = traits[token.kernel];
    if (!kernel.product && !kernel.mixer) continue;
    for (Row module = token.module; module != kNoRow;) {
      const Row parent = ParentModule(tree, module);
      Content& content = families[NameOfModule(tree, parent)][tree[module].name];
      content.product |= kernel.product;
      content.mixer |= kernel.mixer;
      module = parent;
    }
  }
  return families;
}

// Empty for a list of experts or of projections, and for a model beside its draft.
std::set<NameId> LayersAmong(const Children& children, const CallTree& tree) {
  if (children.size() < 2) return {};
  std::map<std::string_view, int> instances;
  for (const auto& [name, content] : children) ++instances[ClassOf(tree, name)];
  std::set<NameId> layers;
  bool convincing = false;
  for (const auto& [name, content] : children) {
    const std::string_view type = ClassOf(tree, name);
    const bool by_name = Contains(type, "DecoderLayer") || Contains(type, "TransformerBlock");
    const bool by_work = content.mixer && !Contains(type, "Model") && !Contains(type, "CausalLM");
    if (!content.product || !(by_name || by_work)) continue;
    layers.insert(name);
    convincing |= by_name || instances[type] > 1;
  }
  // Some hybrids have layers of one class with and without a mixer.
  std::set<std::string_view> types;
  for (const NameId name : layers) types.insert(ClassOf(tree, name));
  for (const auto& [name, content] : children) {
    if (content.product && types.contains(ClassOf(tree, name))) layers.insert(name);
  }
  return convincing && layers.size() > 1 ? layers : std::set<NameId>{};
}

NameId LayerOf(Row module, const std::set<NameId>& layers, const CallTree& tree) {
  while (module != kNoRow && !layers.contains(tree[module].name)) module = ParentModule(tree, module);
  return NameOfModule(tree, module);
}

// A pass ends where its first layer comes again after its last. Until then, layers may interleave, as streams do.
void AddPasses(const std::vector<Token>& tokens, const std::vector<Traits>& traits, const std::set<NameId>& layers,
               const CallTree& tree, std::vector<Pass>& passes) {
  Pass pass{passes::Method::kModules};
  std::map<NameId, std::size_t> numbers;
  std::size_t current = 0, strays = 0;
  std::vector<Row> unplaced;
  const auto finish = [&] {
    if (pass.layers.size() > 1 && strays * kLayersPerStrayProduct < pass.layers.size()) passes.push_back(pass);
    pass.layers.clear();
    numbers.clear();
    strays = 0;
  };
  for (Row at = 0; at < tokens.size(); ++at) {
    const NameId layer = LayerOf(tokens[at].module, layers, tree);
    if (layer == NameId::kNone) {
      unplaced.push_back(at);
      continue;
    }
    const auto known = numbers.find(layer);
    const bool last_done = current + 1 == pass.layers.size() && (current > 1 || !unplaced.empty());
    const bool moves_on = known == numbers.end() || known->second != current;
    if (known != numbers.end() && known->second == 0 && current > 0 && last_done) finish();
    if (!pass.layers.empty()) {
      for (const Row stray : unplaced) {
        pass.layers[current].positions.push_back(stray);
        if (traits[tokens[stray].kernel].product && moves_on) ++strays;
      }
    }
    unplaced.clear();
    const auto [entry, fresh] = numbers.try_emplace(layer, pass.layers.size());
    if (fresh) pass.layers.push_back({{}, ClassOf(tree, layer)});
    current = entry->second;
    pass.layers[current].positions.push_back(at);
  }
  finish();
}

}  // namespace

std::vector<Pass> PassesByModules(const std::vector<Token>& tokens, const std::vector<Traits>& traits,
                                  const CallTree& tree) {
  std::vector<Pass> passes;
  for (const auto& [parent, children] : Families(tokens, traits, tree)) {
    const std::set<NameId> layers = LayersAmong(children, tree);
    if (!layers.empty()) AddPasses(tokens, traits, layers, tree, passes);
  }
  return passes;
}

}  // namespace stepscope::layers
