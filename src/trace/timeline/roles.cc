#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "base/core/parallel.h"
#include "base/core/text.h"
#include "trace/passes/passes.h"
#include "trace/timeline/phases.h"
#include "trace/timeline/reference.h"

// Finds each step's passes and layers, and gives each GPU event its role. The role comes from the launch's position in
// its layer (passes/placement.cc), unless the launch's module is known and names a role. Steps with identical launches
// share one result.
namespace stepscope::timeline {
namespace {

// Labelling fewer events than this is quicker than starting a thread.
constexpr std::size_t kMinEventsPerThread = 20'000;

// The roles that one kernel got, and from where.
struct RolesOfKernel {
  std::set<llm::Role> by_position, by_module;
};

class StepLabeller {
 public:
  StepLabeller(Timeline& timeline, const catalog::Catalog& catalog)
      : timeline_(timeline), catalog_(catalog), of_kernel_(timeline.kernels.size()) {}

  // Sets the roles of the step's events, and returns its structure.
  std::shared_ptr<const passes::Structure> Label(const Step& step) {
    const std::vector<Row> order = InLaunchOrder(timeline_, step);
    std::vector<Launch> launches(order.size());
    std::ranges::transform(order, launches.begin(), [&](Row row) {
      return Launch{timeline_.work[row].kernel, timeline_.work[row].source, timeline_.trace->gpu[row].stream};
    });
    const auto [entry, is_new] = cache_.try_emplace(std::move(launches));
    if (is_new) entry->second = Analyse(entry->first);
    for (std::size_t i = 0; i < order.size(); ++i) timeline_.roles[order[i]] = entry->second.roles[i];
    return entry->second.structure;
  }

  bool found_layer() const { return found_layer_; }
  const RolesOfKernel& RolesOf(Row kernel) const { return of_kernel_[kernel]; }

 private:
  struct Labelled {
    std::shared_ptr<const passes::Structure> structure;
    std::vector<llm::Role> roles;
  };

  struct Launch {
    Row kernel = 0, source = 0, stream = 0;

    bool operator==(const Launch&) const = default;
  };

  Labelled Analyse(const std::vector<Launch>& launches) {
    std::vector<Row> kernels(launches.size()), streams(launches.size());
    std::ranges::transform(launches, kernels.begin(), &Launch::kernel);
    std::ranges::transform(launches, streams.begin(), &Launch::stream);
    auto structure = std::make_shared<const passes::Structure>(passes::FindStructure(kernels, timeline_.traits));
    std::vector<llm::Role> roles = passes::RolesByPosition(kernels, streams, timeline_.traits, *structure);
    for (std::size_t i = 0; i < launches.size(); ++i) {
      RolesOfKernel& seen = of_kernel_[kernels[i]];
      const llm::Role by_module = RoleByModule(launches[i]);
      if (by_module != llm::Role::kNone) roles[i] = by_module;
      (by_module != llm::Role::kNone ? seen.by_module : seen.by_position).insert(roles[i]);
      found_layer_ |= roles[i] == llm::Role::kAttentionOutput || roles[i] == llm::Role::kDown;
    }
    return {std::move(structure), std::move(roles)};
  }

  llm::Role RoleByModule(const Launch& launch) {
    if (timeline_.sources[launch.source].module.empty()) return llm::Role::kNone;
    const auto [entry, is_new] = by_source_.try_emplace({launch.kernel, launch.source});
    if (is_new) entry->second = RoleBySource(timeline_, launch.kernel, launch.source, catalog_);
    return entry->second;
  }

  Timeline& timeline_;
  const catalog::Catalog& catalog_;
  std::unordered_map<std::vector<Launch>, Labelled, passes::HashBytes> cache_;
  std::map<std::pair<Row, Row>, llm::Role> by_source_;
  std::vector<RolesOfKernel> of_kernel_;
  bool found_layer_ = false;
};

std::string_view DescribeJob(passes::Job job) {
  switch (job) {
    case passes::Job::kMixer:
      return "the layer's attention or recurrence";
    case passes::Job::kGemm:
      return "a GEMM";
    case passes::Job::kNorm:
      return "a norm";
    case passes::Job::kActivation:
      return "an activation";
    default:
      return "a minor kernel";
  }
}

// Returns the rule by which a kernel of this category gets this role without a module.
std::string RuleOfRole(llm::Role role, catalog::Category category) {
  using enum llm::Role;
  const bool is_gemm = category == catalog::Category::kGemm;
  if (role == kQkv) return "As qkv, it runs between a layer's input norm and its attention.";
  if (role == kAttentionOutput)
    return "As attention_output, it runs between attention and the next norm or collective.";
  if (role == kAttention && !catalog::IsAttention(category))
    return "As attention, it is a softmax, a GEMM on either side of one, or another step within a layer's attention.";
  if (role == kGlue && category == catalog::Category::kOther) return "As glue, it is part of a norm or an activation.";
  if (role == kGateUp) return "As gate_up, it precedes the last GEMM of a dense feed-forward block.";
  if (role == kDown) return "As down, it is the last GEMM of a dense feed-forward block.";
  if (role == kSharedExperts) return "As shared_experts, it is part of an MLP beside the routed experts.";
  if (role == kLmHead) return "As lm_head, it is the GEMM after the last layer.";
  if (role == kEmbedding) return "As embedding, it is the last lookup before the first layer.";
  if (role == kRouter) return "As router, it chooses the experts or is the last GEMM before that choice.";
  if (role == kExperts && is_gemm) return "As experts, it is part of the only MLP after the routing.";
  if (role == kSampling) return "As sampling, it is a sampling kernel outside the layers, or it follows the LM head.";
  if (role != kNone) return fmt::format("As {}, it is in the category {}.", EnumName(role), EnumName(category));
  if (category == catalog::Category::kOther) return "The catalogue does not know it, and its place shows no role.";
  return "Where it has no role, it is outside all layers or its place fits more than one role.";
}

void RecordRoleDecisions(Timeline& timeline, const std::vector<StepLabeller>& labellers,
                         const std::map<Row, passes::InferredJob>& inferred) {
  for (Row kernel = 0; kernel < timeline.kernels.size(); ++kernel) {
    std::set<llm::Role> all, by_position;
    std::vector<std::string> names, reasons;
    bool by_module = false;
    for (const StepLabeller& labeller : labellers) {
      const RolesOfKernel& seen = labeller.RolesOf(kernel);
      by_position.insert(seen.by_position.begin(), seen.by_position.end());
      all.insert(seen.by_module.begin(), seen.by_module.end());
      by_module |= !seen.by_module.empty();
    }
    all.insert(by_position.begin(), by_position.end());
    if (all.empty()) continue;
    names.reserve(all.size());
    for (const llm::Role role : all) names.emplace_back(EnumName(role));
    if (by_module) reasons.emplace_back("Its module gives its role.");
    const catalog::Category category = timeline.kernels[kernel].category;
    if (const auto job = inferred.find(kernel); job != inferred.end()) {
      reasons.push_back(
          fmt::format("Its name puts it in the category {}, but the layers are complete only if it is {}.",
                      EnumName(category), DescribeJob(job->second.job)));
      if (job->second.ambiguous) reasons.emplace_back("Another kernel would fit that place too.");
    } else {
      for (const llm::Role role : by_position) reasons.push_back(RuleOfRole(role, category));
    }
    timeline.decisions.push_back({"role", timeline.kernels[kernel].label, Join(names, ", "), Join(reasons, " ")});
  }
}

// Records one decision for each of the commonest shapes of pass.
void RecordLayerDecisions(Timeline& timeline) {
  constexpr std::size_t kMaxShapes = 4;
  struct Count {
    std::int64_t passes = 0, continuing = 0;
  };
  std::map<std::pair<std::int64_t, int>, Count> counts;
  for (const auto& structure : timeline.structures) {
    for (const passes::Pass& pass : structure->passes) {
      Count& count = counts[{std::ssize(pass.layers), pass.micro_batches}];
      ++count.passes;
      count.continuing += pass.continues ? 1 : 0;
    }
  }
  std::vector<std::pair<std::pair<std::int64_t, int>, Count>> shapes(counts.begin(), counts.end());
  std::ranges::stable_sort(shapes, std::greater(), [](const auto& s) { return s.first.first * s.second.passes; });
  shapes.resize(std::min(shapes.size(), kMaxShapes));
  for (const auto& [shape, count] : shapes) {
    std::string reason = fmt::format(
        "In {} {}, the kernel sequence repeats a norm, projections, attention or a recurrence, and a feed-forward "
        "block.",
        count.passes, count.passes == 1 ? "pass" : "passes");
    if (shape.second > 1)
      reason +=
          " Two micro-batches take turns, since the blocks alternate between two orders of exchanges with the "
          "experts, so two blocks count as one layer.";
    if (count.continuing > 0)
      reason += fmt::format(" In {} of them the sequence starts again without sampling, as a micro-batch does.",
                            count.continuing);
    timeline.decisions.push_back({"layers", "", FormatCount(shape.first, "layer"), std::move(reason)});
  }
  if (shapes.empty() && !timeline.work.empty())
    timeline.decisions.push_back({"layers", "", "none in the kernel sequence",
                                  "No step repeats a norm, projections and attention or a recurrence."});
}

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

std::vector<passes::KernelTraits> TraitsOfKernels(const Timeline& timeline, const catalog::Catalog& catalog) {
  std::vector<passes::KernelTraits> traits;
  traits.reserve(timeline.kernels.size());
  for (const Kernel& kernel : timeline.kernels) {
    traits.push_back(
        passes::TraitsOf({.name = kernel.name, .is_transfer = kernel.is_transfer}, kernel.category, catalog));
  }
  return traits;
}

void AssignRoles(Timeline& timeline, const catalog::Catalog& catalog) {
  timeline.traits = TraitsOfKernels(timeline, catalog);
  timeline.roles.assign(timeline.work.size(), llm::Role::kNone);
  const std::size_t parts = std::clamp<std::size_t>(timeline.work.size() / kMinEventsPerThread, 1, timeline.threads);
  std::vector<StepLabeller> labellers(parts, StepLabeller(timeline, catalog));
  const std::size_t steps = timeline.steps.size();
  timeline.structures.resize(steps);
  ForEachInParallel(timeline.threads, parts, [&](std::size_t part) {
    for (std::size_t step = steps * part / parts; step < steps * (part + 1) / parts; ++step)
      timeline.structures[step] = labellers[part].Label(timeline.steps[step]);
  });
  RecordLayerDecisions(timeline);
  // A trace without any layer is not of a language model, so none of its kernels has a role.
  if (std::ranges::none_of(labellers, &StepLabeller::found_layer)) {
    std::ranges::fill(timeline.roles, llm::Role::kNone);
    timeline.decisions.push_back({"role", "", "none", "No layer was found, and a role is a place in a layer."});
    return;
  }
  std::map<Row, passes::InferredJob> inferred;
  for (const auto& structure : timeline.structures) {
    for (const passes::InferredJob& job : structure->inferred) inferred.try_emplace(job.kernel, job);
  }
  for (const auto& [kernel, job] : inferred)
    timeline.traits[kernel] = passes::WithJob(timeline.traits[kernel], job.job);
  // Events outside all steps may be from a step that the recording cut, which still has whole layers. The jobs that
  // whole steps showed hold there too.
  Step outside;
  for (Row row = 0; row < timeline.work.size(); ++row) {
    if (timeline.work[row].step == kNoRow) outside.events.push_back(row);
  }
  labellers.front().Label(outside);
  for (const Row row : outside.events) {
    const auto job = inferred.find(timeline.work[row].kernel);
    if (job != inferred.end() && (job->second.ambiguous || job->second.job == passes::Job::kMixer))
      timeline.roles[row] = llm::Role::kNone;
  }
  RecordRoleDecisions(timeline, labellers, inferred);
}

}  // namespace stepscope::timeline
