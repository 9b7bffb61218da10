#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/core/parallel.h"
#include "trace/passes/passes.h"
#include "trace/timeline/phases.h"
#include "trace/timeline/reference.h"

// Gives each GPU event its role. The role comes from the launch's position in its step (passes/placement.cc), unless
// the launch's module is known and names a role. Steps with identical launches share one result.
namespace stepscope::timeline {
namespace {

// Labelling fewer events than this is quicker than starting a thread.
constexpr std::size_t kMinEventsPerThread = 20'000;

class StepLabeller {
 public:
  StepLabeller(Timeline& timeline, const catalog::Catalog& catalog) : timeline_(timeline), catalog_(catalog) {}

  // Returns whether the step has a new sequence of launches that contains a layer.
  bool Label(const Step& step) {
    const std::vector<Row> order = InLaunchOrder(timeline_, step);
    std::vector<Launch> launches(order.size());
    std::ranges::transform(order, launches.begin(), [&](Row row) {
      return Launch{timeline_.work[row].kernel, timeline_.work[row].source, timeline_.trace->gpu[row].stream};
    });
    const auto [entry, is_new] = cache_.try_emplace(std::move(launches));
    if (is_new) entry->second = RolesOf(entry->first);
    for (std::size_t i = 0; i < order.size(); ++i) timeline_.roles[order[i]] = entry->second[i];
    const auto ends_block = [](llm::Role role) {
      return role == llm::Role::kAttentionOutput || role == llm::Role::kDown;
    };
    return is_new && std::ranges::any_of(entry->second, ends_block);
  }

 private:
  struct Launch {
    Row kernel = 0, source = 0, stream = 0;

    bool operator==(const Launch&) const = default;
  };

  std::vector<llm::Role> RolesOf(const std::vector<Launch>& launches) {
    std::vector<Row> kernels(launches.size()), streams(launches.size());
    std::ranges::transform(launches, kernels.begin(), &Launch::kernel);
    std::ranges::transform(launches, streams.begin(), &Launch::stream);
    std::vector<llm::Role> roles = passes::RolesByPosition(kernels, streams, timeline_.traits);
    for (std::size_t i = 0; i < launches.size(); ++i) {
      const auto [kernel, source, stream] = launches[i];
      if (timeline_.sources[source].module.empty()) continue;
      const auto [entry, is_new] = by_source_.try_emplace({kernel, source});
      if (is_new) entry->second = RoleBySource(timeline_, kernel, source, catalog_);
      if (entry->second != llm::Role::kNone) roles[i] = entry->second;
    }
    return roles;
  }

  Timeline& timeline_;
  const catalog::Catalog& catalog_;
  std::unordered_map<std::vector<Launch>, std::vector<llm::Role>, passes::HashBytes> cache_;
  std::map<std::pair<Row, Row>, llm::Role> by_source_;
};

}  // namespace

llm::Role RoleBySource(const Timeline& timeline, Row kernel, Row source, const catalog::Catalog& catalog) {
  using enum llm::Role;
  const catalog::Kernel described{.facts = {.module = timeline.sources[source].module},
                                  .category = timeline.kernels[kernel].category};
  if (timeline.traits[kernel].collective) return kNone;
  // A shared expert also matches the patterns of an MLP, so it is tried first.
  for (const llm::Role role :
       {kSharedExperts, kRouter, kQkv, kAttentionOutput, kGateUp, kDown, kLmHead, kEmbedding, kSampling}) {
    if (catalog.HasTag(described, {"module_of_" + std::string(EnumName(role))})) return role;
  }
  return kNone;
}

void AssignRoles(Timeline& timeline, const catalog::Catalog& catalog) {
  for (const Kernel& kernel : timeline.kernels) {
    timeline.traits.push_back(
        passes::TraitsOf({.name = kernel.name, .is_transfer = kernel.is_transfer}, kernel.category, catalog));
  }
  timeline.roles.assign(timeline.work.size(), llm::Role::kNone);
  const std::size_t parts = std::clamp<std::size_t>(timeline.work.size() / kMinEventsPerThread, 1, timeline.threads);
  std::vector<char> found_layer(parts);
  ForEachInParallel(timeline.threads, parts, [&](std::size_t part) {
    StepLabeller labeller(timeline, catalog);
    const std::size_t steps = timeline.steps.size();
    for (std::size_t step = steps * part / parts; step < steps * (part + 1) / parts; ++step) {
      if (labeller.Label(timeline.steps[step])) found_layer[part] = 1;
    }
  });
  // A trace without any layer is not of a language model, so none of its kernels has a role.
  if (std::ranges::count(found_layer, 1) == 0) {
    std::ranges::fill(timeline.roles, llm::Role::kNone);
    return;
  }
  // Events outside all steps may be from a step that the recording cut, which still has whole layers.
  Step outside;
  for (Row row = 0; row < timeline.work.size(); ++row) {
    if (timeline.work[row].step == kNoRow) outside.events.push_back(row);
  }
  StepLabeller(timeline, catalog).Label(outside);
}

}  // namespace stepscope::timeline
