#include <fmt/core.h>

#include "analysis/triage/rules.h"
#include "base/core/text.h"

// These rules look at the time of each role, and most of them compare it with the role's floor.
namespace stepscope::triage {
namespace {

using llm::Role;
using passes::Width;

// A role is slow if another role's efficiency would leave at most this share of its time.
constexpr double kMaxRemainingShare = 0.5;
// A kernel needs this long to start and to drain, whatever its efficiency.
constexpr double kLaunchLatency = 5 * kMicrosecond;
// A model counts as quantised if kernels with narrow weights take this share of the period.
constexpr double kMinQuantisedShare = 0.1;
// If a shorter launch were halved, it would be bound by latency.
constexpr Nanos kMinHalvedGemm = 2 * kMinTunableGemm;
// Going from 16 bits to 8 saves this share.
constexpr double kSavedByHalving = 0.5;
// A change that can cost accuracy must save this share of the period, which is more than other changes must.
constexpr double kMinLossyShare = 0.04;
// The KV cache dominates a step if it is this share of the bytes that the step reads.
constexpr double kDominantCacheShare = 0.5;
// A step is near its floor if the floor is this share of it. Even plain copies reach only about 90% of the peak
// bandwidth.
constexpr double kNearFloorShare = 0.75;

constexpr const char* kCheckAccuracy = " This can cost accuracy, so check it with `stepscope accuracy`.";

// Returns null if there is no floor, or if the trace contradicts the lengths that the floor rests on.
const floors::StageFloor* TrustedFloor(const RuleContext& stage) {
  const floors::StageFloor* floor = FloorOf(stage.rank, stage.summary.stage);
  return floor != nullptr && floor->lengths_mismatch.empty() ? floor : nullptr;
}

constexpr const char* kNeedsFloor = "That needs the step's floor, and explain --only floor says why there is none.";
constexpr const char* kOnlyDecode = "It applies only to decode steps.";

// Returns the share of a role's time that 8-bit weights save. Each launch keeps its latency.
double SavedByQuantising(const kernels::RoleWork& work) {
  return kSavedByHalving * std::max(0.0, 1 - kLaunchLatency * Share(work.launches, work.own));
}

std::string FormatSize(double bytes) { return FormatBytes(std::llround(bytes)); }

// Draws `share` of the role's time from the ledger, and adds the role's kernels to the finding.
void DrawRole(const RuleContext& stage, Role role, double share, Ledger& ledger, Finding& finding) {
  for (const kernels::KernelRow* kernel : WorkOfRole(stage.tables, role).kernels) {
    const Nanos own = std::ranges::find(kernel->roles, role, &kernels::RoleUse::role)->own;
    ledger.DrawKernel(*kernel, share * Share(own, kernel->own));
    if (std::ranges::count(finding.kernels, kernel->name) == 0) finding.kernels.push_back(kernel->name);
  }
  finding.rows.emplace_back(EnumName(role));
}

// A role whose bytes and time are both certain enough for a comparison.
struct RatedRole {
  const floors::Part* part = nullptr;
  const floors::Bound* bound = nullptr;  // For experts this assumes even routing, which reads the most.
  double share_of_peak = 0;
  double launch = 0;  // The mean time of one launch.
};

std::vector<RatedRole> RatedRoles(const RuleContext& stage, const floors::StageFloor& floor) {
  std::vector<RatedRole> rated;
  for (const floors::Part& part : floor.parts) {
    if (!part.strict || !part.strict->by_flops || !IsModelWork(part.role) || part.role == Role::kRouter) continue;
    if (part.role == Role::kAttention && (!floor.has_exact_lengths || floor.cache_is_assumed)) continue;
    // Linear attention has many kernels, and only one of them touches the state. Shared experts run beside the routed
    // ones.
    if (part.role == Role::kLinearAttention || part.role == Role::kSharedExperts) continue;
    const kernels::RoleWork work = WorkOfRole(stage.tables, part.role);
    // Weights that were unpacked when they were loaded are larger than the config says.
    if (work.width == Width::k16Bits && part.bytes_in_16_bits == 0) continue;
    const bool long_enough = work.own >= work.launches * kMinTunableGemm;
    if (!long_enough || Share(work.own, stage.tables.own) < kMinGemmShare || part.own == 0) continue;
    const floors::Bound& bound = part.even ? *part.even : *part.strict;
    const double share = Share(*bound.time(), part.own);
    rated.push_back({&part, &bound, share, Share(work.own, work.launches)});
  }
  return rated;
}

void FindSlowRoles(RuleContext& stage) {
  const floors::StageFloor* floor = TrustedFloor(stage);
  if (floor == nullptr) return stage.Reject(kNeedsFloor);
  if (!floor->is_certain)
    return stage.Reject(
        "The floor rests on assumptions that could make a role look slow. explain --only floor lists them.");
  const std::vector<RatedRole> rated = RatedRoles(stage, *floor);
  for (const RatedRole& slow : rated) {
    const Role role = slow.part->role;
    const bool is_gemm = role != Role::kAttention && role != Role::kExperts;
    if (is_gemm && stage.HasFinding("gemm")) continue;
    const RatedRole* best = &slow;
    for (const RatedRole& other : rated) {
      const bool fair = !other.part->even && other.bound->is_memory_bound() == slow.bound->is_memory_bound() &&
                        other.launch <= kMaxComparedSizeRatio * slow.launch;
      if (fair && other.share_of_peak > best->share_of_peak) best = &other;
    }
    // This is the share of its time that would remain at the best role's efficiency.
    const double left = slow.share_of_peak / best->share_of_peak + kLaunchLatency / slow.launch;
    if (best == &slow || left > kMaxRemainingShare) continue;
    const bool by_memory = slow.bound->is_memory_bound();
    Finding finding{
        .kind = Kind::kRate,
        .title =
            fmt::format("The kernels of {} are far less efficient than others in {}", Describe(role), stage.StepName()),
        .evidence = fmt::format("They take {}, and their floor is {}{}. That is {} of the peak {}, while {} reaches "
                                "{}. This assumes that {} is the served model's config.{}",
                                stage.TimeAndShare(slow.part->own), FormatDuration(*slow.bound->time()),
                                slow.part->even && by_memory ? " with even routing, which reads the most experts" : "",
                                FormatShare(slow.share_of_peak), by_memory ? "bandwidth" : "FLOP rate",
                                Describe(best->part->role), FormatShare(best->share_of_peak), stage.rank.floor.config,
                                stage.HostBoundCaveat()),
        .subject = std::string(EnumName(role))};
    using enum engines::RemedyKind;
    stage.SetRemedy(role == Role::kAttention ? kAttentionKernels
                    : role == Role::kExperts ? kExpertKernels
                                             : stage.GemmRemedy(),
                    finding);
    Ledger ledger = stage.ledger();
    DrawRole(stage, role, 1 - left, ledger, finding);
    stage.AddFinding(ledger, kMinKernelShare, std::move(finding));
  }
}

// This rule uses only the kernels' names, so it needs no model config.
void FindUnquantisedModules(RuleContext& stage) {
  if (stage.summary.stage != timeline::Stage::kDecode) return stage.Reject(kOnlyDecode);
  const kernels::KernelRow* example = nullptr;
  Nanos narrow = 0;
  for (const kernels::KernelRow& kernel : stage.tables.kernels) {
    if (kernel.width != Width::kNarrower || IsAttention(kernel.category)) continue;
    narrow += stage.ledger().PartOf(kernel);
    if (example == nullptr) example = &kernel;
  }
  if (example == nullptr || Share(narrow, stage.period()) < kMinQuantisedShare) {
    return stage.Reject(fmt::format("Kernels with quantised weights take {}, and a quantised model has at least {}.",
                                    stage.TimeAndShare(narrow), FormatShare(kMinQuantisedShare)));
  }
  const std::pair<const char*, std::vector<Role>> modules[] = {
      {"The LM head is", {Role::kLmHead}},
      {"The attention projections are", {Role::kQkv, Role::kAttentionOutput}},
      {"The dense MLPs are", {Role::kGateUp, Role::kDown}},
      {"The shared experts are", {Role::kSharedExperts}},
      {"The routed experts are", {Role::kExperts}}};
  for (const auto& [subject, roles] : modules) {
    Finding finding{.kind = Kind::kPrecision,
                    .title = fmt::format("{} left in 16 bits in a quantised model", subject),
                    .subject = subject,
                    .may_cost_accuracy = true};
    Ledger ledger = stage.ledger();
    Nanos own = 0;
    for (const Role role : roles) {
      const kernels::RoleWork work = WorkOfRole(stage.tables, role);
      if (work.width != Width::k16Bits || work.own < work.launches * kMinHalvedGemm) continue;
      DrawRole(stage, role, SavedByQuantising(work), ledger, finding);
      own += stage.summary.representative.own[role];
    }
    if (own == 0) continue;
    finding.evidence = fmt::format(
        "The kernels of {} multiply 16-bit weights, going by their names, and take {} of {}. Other kernels, such as "
        "{}, read quantised weights. The saving assumes 8-bit weights.{}",
        Join(finding.rows, " and "), stage.TimeAndShare(own), stage.StepName(), example->label,
        stage.HostBoundCaveat());
    stage.SetRemedy(engines::RemedyKind::kQuantiseModule, finding);
    finding.action += kCheckAccuracy;
    stage.AddFinding(ledger, kMinLossyShare, std::move(finding));
  }
}

void FindCacheReads(RuleContext& stage) {
  const floors::StageFloor* floor = TrustedFloor(stage);
  const floors::Part* cache = floor != nullptr ? floor->Find(Role::kAttention) : nullptr;
  if (stage.has_prompts()) return stage.Reject(kOnlyDecode);
  if (floor == nullptr) return stage.Reject(kNeedsFloor);
  if (cache == nullptr || !cache->strict || !cache->strict->is_memory_bound())
    return stage.Reject("Attention is not known to be bound by memory.");
  // Even routing reads the most weights, so this gives a lower bound on the cache's share.
  const double all = floor->even.value_or(floor->strict).bytes;
  if (!floor->is_complete) return stage.Reject("Some of the bytes that the step reads are not known.");
  if (cache->strict->bytes < kDominantCacheShare * all) {
    return stage.Reject(fmt::format("The cache is {} of {}, and the threshold is {}.", FormatSize(cache->strict->bytes),
                                    FormatSize(all), FormatShare(kDominantCacheShare)));
  }
  const std::string evidence =
      fmt::format("Attention reads {}{} of the {} that the step reads. The cache is in {}, and attention takes {}.",
                  floor->has_exact_lengths ? "" : "at least ", FormatSize(cache->strict->bytes), FormatSize(all),
                  cache->format, stage.TimeAndShare(cache->own));
  if (cache->bytes_in_16_bits == 0) {
    stage.Reject("The cache is already quantised.");
    return stage.AddNote(
        {"kv_reads", evidence + " The cache is already quantised, so only shorter contexts would read less."});
  }
  Finding finding{.kind = Kind::kKvCache,
                  .title = fmt::format("Reading the KV cache dominates {}", stage.StepName()),
                  .evidence = evidence + (floor->cache_is_assumed ? " The cache's type is assumed, so check it." : "") +
                              stage.HostBoundCaveat(),
                  .subject = "kv_cache",
                  .may_cost_accuracy = true};
  stage.SetRemedy(engines::RemedyKind::kQuantiseCache, finding);
  finding.action += kCheckAccuracy;
  Ledger ledger = stage.ledger();
  DrawRole(stage, Role::kAttention, kSavedByHalving, ledger, finding);
  stage.AddFinding(ledger, kMinLossyShare, std::move(finding));
}

void FindStepNearFloor(RuleContext& stage) {
  const floors::StageFloor* floor = TrustedFloor(stage);
  if (stage.has_prompts()) return stage.Reject(kOnlyDecode);
  if (floor == nullptr) return stage.Reject(kNeedsFloor);
  if (!floor->strict.is_memory_bound()) return stage.Reject("The step is bound by compute.");
  const Nanos step = Scaled(floor->step, Share(stage.period(), stage.summary.period));
  const double share = Share(*floor->strict.time(), step);
  if (share < kNearFloorShare || share > 1) {
    return stage.Reject(fmt::format("The floor is {} of the step, and it must be from {} to 100%.", FormatShare(share),
                                    FormatShare(kNearFloorShare)));
  }
  Finding finding{.kind = Kind::kFloor,
                  .title = fmt::format("Memory bandwidth limits {}, which is already near its floor", stage.StepName()),
                  .evidence = fmt::format(
                      "The step must read {}, which takes {} at the GPU's peak bandwidth. That is {} of its {}.",
                      FormatSize(floor->strict.bytes), FormatDuration(*floor->strict.time()), FormatShare(share),
                      FormatDuration(step)),
                  .subject = "floor"};
  Finding lossy = finding;
  Ledger ledger = stage.ledger();
  // Engines quantise at load time only if the checkpoint is not quantised, and they never quantise the LM head.
  const auto is_layer_weights = [](const floors::Part& part) {
    return part.strict && IsModelWork(part.role) && !IsMixer(part.role) && part.role != Role::kLmHead &&
           part.role != Role::kRouter;
  };
  bool all_16_bits = true;
  for (const floors::Part& part : floor->parts) {
    if (!is_layer_weights(part)) continue;
    all_16_bits &= part.bytes_in_16_bits == part.strict->bytes;
    DrawRole(stage, part.role, SavedByQuantising(WorkOfRole(stage.tables, part.role)), ledger, lossy);
  }
  constexpr const char* kLargerBatch =
      "Use a larger batch or speculative decoding, so that each read of the weights serves more tokens.";
  stage.SetRemedy(engines::RemedyKind::kQuantiseWeights, lossy);
  lossy.evidence += " The saving assumes 8-bit weights.";
  lossy.action += fmt::format("{} {}", kCheckAccuracy, kLargerBatch);
  lossy.may_cost_accuracy = true;
  if (all_16_bits && stage.AddFinding(ledger, kMinLossyShare, std::move(lossy))) return;
  finding.action = fmt::format("Faster kernels will not help much. {}", kLargerBatch);
  stage.AddFindingWithoutSaving(std::move(finding));
}

}  // namespace

void ApplyFloorRules(RuleContext& stage) {
  stage.Apply(Kind::kRate, "a role that is far less efficient than the others", FindSlowRoles);
  stage.Apply(Kind::kPrecision, "16-bit weights in a quantised model", FindUnquantisedModules);
  stage.Apply(Kind::kKvCache, "a 16-bit KV cache that is most of what the step reads", FindCacheReads);
  stage.Apply(Kind::kFloor, "a step that is near its floor", FindStepNearFloor);
}

}  // namespace stepscope::triage
