#include <map>
#include <set>

#include "analysis/layers/samples.h"
#include "base/core/text.h"

// Finds layers from module frames. The layers are those children of one module that run matrix multiplications, and
// that either mix tokens or have a decoder layer's class name. Their classes may differ.
namespace stepscope::layers {
namespace {

using model::NameId;
using timeline::CallTree;

// Many matmuls between the layers mean that the modules cover only part of each layer, as after torch.compile.
constexpr std::size_t kMinLayersPerOutsideMatmul = 2;

struct Content {
  bool has_matmul = false, has_mixer = false;
};
using Children = std::map<NameId, Content>;

Row ParentModule(const CallTree& tree, Row module) {
  return tree.Innermost(tree[module].parent, timeline::FrameKind::kModule);
}

NameId NameOfModule(const CallTree& tree, Row module) { return module == kNoRow ? NameId::kNone : tree[module].name; }

std::string_view ClassOf(const CallTree& tree, NameId instance) {
  return timeline::ParseModule(tree.Text(instance)).value_or(timeline::ModuleInstance{}).type;
}

// Groups modules by their parent. A sliced trace has lost its outer modules, so the top level counts as a parent too.
std::map<NameId, Children> GroupByParent(const std::vector<Launch>& launches, const std::vector<KernelTraits>& traits,
                                         const CallTree& tree) {
  std::map<NameId, Children> by_parent;
  for (const Launch& launch : launches) {
    const KernelTraits& kernel = traits[launch.kernel];
    if (!kernel.matmul && !kernel.mixer) continue;
    for (Row module = launch.module; module != kNoRow;) {
      const Row parent = ParentModule(tree, module);
      Content& content = by_parent[NameOfModule(tree, parent)][tree[module].name];
      content.has_matmul |= kernel.matmul;
      content.has_mixer |= kernel.mixer;
      module = parent;
    }
  }
  return by_parent;
}

// Returns nothing for a list of experts or of projections, or for a model next to its draft model.
std::set<NameId> LayersAmong(const Children& children, const CallTree& tree) {
  if (children.size() < 2) return {};
  std::map<std::string_view, int> instances;
  for (const auto& [name, content] : children) ++instances[ClassOf(tree, name)];
  std::set<NameId> layers;
  bool confirmed = false;
  for (const auto& [name, content] : children) {
    const std::string_view type = ClassOf(tree, name);
    const bool by_name = Contains(type, "DecoderLayer") || Contains(type, "TransformerBlock");
    const bool by_work = content.has_mixer && !Contains(type, "Model") && !Contains(type, "CausalLM");
    if (!content.has_matmul || !(by_name || by_work)) continue;
    layers.insert(name);
    confirmed |= by_name || instances[type] > 1;
  }
  // In some hybrid models, layers of one class come both with and without a mixer.
  std::set<std::string_view> types;
  for (const NameId name : layers) types.insert(ClassOf(tree, name));
  for (const auto& [name, content] : children) {
    if (content.has_matmul && types.contains(ClassOf(tree, name))) layers.insert(name);
  }
  return confirmed && layers.size() > 1 ? layers : std::set<NameId>{};
}

NameId LayerOf(Row module, const std::set<NameId>& layers, const CallTree& tree) {
  while (module != kNoRow && !layers.contains(tree[module].name)) module = ParentModule(tree, module);
  return NameOfModule(tree, module);
}

// A pass ends when its first layer runs again after its last. Before that, layers on several streams may interleave.
void AddPasses(const std::vector<Launch>& launches, const std::vector<KernelTraits>& traits,
               const std::set<NameId>& layers, const CallTree& tree, std::vector<Pass>& passes) {
  Pass pass{passes::Method::kModules};
  std::map<NameId, std::size_t> numbers;
  std::size_t current = 0, outside_matmuls = 0;
  std::vector<Row> unplaced;
  const auto finish = [&] {
    if (pass.layers.size() > 1 && outside_matmuls * kMinLayersPerOutsideMatmul < pass.layers.size())
      passes.push_back(pass);
    pass.layers.clear();
    numbers.clear();
    outside_matmuls = 0;
  };
  for (Row at = 0; at < launches.size(); ++at) {
    const NameId layer = LayerOf(launches[at].module, layers, tree);
    if (layer == NameId::kNone) {
      unplaced.push_back(at);
      continue;
    }
    const auto known = numbers.find(layer);
    const bool last_done = current + 1 == pass.layers.size() && (current > 1 || !unplaced.empty());
    const bool moves_on = known == numbers.end() || known->second != current;
    if (known != numbers.end() && known->second == 0 && current > 0 && last_done) finish();
    if (!pass.layers.empty()) {
      for (const Row position : unplaced) {
        pass.layers[current].positions.push_back(position);
        if (traits[launches[position].kernel].matmul && moves_on) ++outside_matmuls;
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

std::vector<Pass> PassesByModules(const std::vector<Launch>& launches, const std::vector<KernelTraits>& traits,
                                  const CallTree& tree) {
  std::vector<Pass> passes;
  for (const auto& [parent, children] : GroupByParent(launches, traits, tree)) {
    const std::set<NameId> layers = LayersAmong(children, tree);
    if (!layers.empty()) AddPasses(launches, traits, layers, tree, passes);
  }
  return passes;
}

}  // namespace stepscope::layers
