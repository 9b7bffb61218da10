#include <fmt/core.h>

#include "analysis/triage/rules.h"
#include "base/core/text.h"

// What the roles' times say, most of it beside their floors.
namespace stepscope::triage {
namespace {

using llm::Role;
using passes::Width;

// A role is far below another where that one's rate would leave this share of its time.
constexpr double kFarBelow = 0.5;
// What a kernel takes to start and to drain, whatever its rate.
constexpr double kLatencyOfLaunch = 5 * kMicrosecond;
// A model counts as quantised where kernels of narrow weights take this share of the period.
constexpr double kLeastQuantisedShare = 0.1;
// Half of a shorter launch would be bound by latency.
constexpr Nanos kShortestHalvedGemm = 2 * kShortestTunableGemm;
// Eight bits for sixteen.
constexpr double kSavedByHalving = 0.5;
// Of the period. A change that can cost accuracy must be worth more than another.
constexpr double kLeastLossyShare = 0.04;
// Of the step's bytes.
constexpr double kDominantCacheShare = 0.5;
// Of the period. Plain copies reach about 90% of the peak bandwidth.
constexpr double kNearFloorShare = 0.75;

constexpr const char* kCheckAccuracy = " This can cost accuracy: compare with `stepscope accuracy`.";

// Null too where the trace contradicts it.
const floors::StageFloor* TrustedFloor(const StageCase& stage) {
  const floors::StageFloor* floor = FloorOf(stage.rank, stage.summary.stage);
  return floor != nullptr && floor->doubt.empty() ? floor : nullptr;
}

std::string FormatSize(double bytes) { return FormatBytes(std::llround(bytes)); }

// That share of the role's time.
void DrawRole(const StageCase& stage, Role role, double share, Ledger& ledger, Finding& finding) {
  for (const kernels::KernelRow* kernel : WorkOfRole(stage.tables, role).kernels) {
    const Nanos own = std::ranges::find(kernel->roles, role, &kernels::RoleUse::role)->own;
    ledger.DrawKernel(*kernel, share * Share(own, kernel->own));
    if (std::ranges::count(finding.kernels, kernel->name) == 0) finding.kernels.push_back(kernel->name);
  }
  finding.rows.emplace_back(EnumName(role));
}

// A role whose bytes and time are both sure enough to compare.
struct Rated {
  const floors::Part* part = nullptr;
  const floors::Bound* bound = nullptr;  // For experts, that of even routing, which reads the most.
  double share_of_peak = 0;
  double launch = 0;  // The mean time of one.
};

std::vector<Rated> RatedRoles(const StageCase& stage, const floors::StageFloor& floor) {
  std::vector<Rated> rated;
  for (const floors::Part& part : floor.parts) {
    if (!part.strict || !part.strict->by_flops || !IsModelWork(part.role) || part.role == Role::kRouter) continue;
    if (part.role == Role::kAttention && (!floor.has_exact_lengths || floor.cache_is_assumed)) continue;
    // A recurrence is many kernels, of which only one touches the state. Shared experts run beside the routed ones.
    if (part.role == Role::kLinearAttention || part.role == Role::kSharedExperts) continue;
    const kernels::RoleWork work = WorkOfRole(stage.tables, part.role);
    // Weights that were unpacked when they were loaded are larger than the config says.
    if (work.width == Width::k16Bits && part.bytes_in_16_bits == 0) continue;
    const bool long_enough = work.own >= work.launches * kShortestTunableGemm;
    if (!long_enough || Share(work.own, stage.tables.own) < kLeastGemmShare || part.own == 0) continue;
    const floors::Bound& bound = part.even ? *part.even : *part.strict;
    const double share = Share(*bound.time(), part.own);
    rated.push_back({&part, &bound, share, Share(work.own, work.launches)});
  }
  return rated;
}

}  // namespace

void FindSlowRoles(StageCase& stage) {
  const floors::StageFloor* floor = TrustedFloor(stage);
  if (floor == nullptr || !floor->is_sure) return;
  const std::vector<Rated> rated = RatedRoles(stage, *floor);
  for (const Rated& slow : rated) {
    const Role role = slow.part->role;
    const bool is_gemm = role != Role::kAttention && role != Role::kExperts;
    if (is_gemm && stage.HasFinding("gemm")) continue;
    const Rated* best = &slow;
    for (const Rated& other : rated) {
      const bool fair = !other.part->even && other.bound->is_of_memory() == slow.bound->is_of_memory() &&
                        other.launch <= kLargestYardstick * slow.launch;
      if (fair && other.share_of_peak > best->share_of_peak) best = &other;
    }
    // Of its time, what would be left at that rate.
    const double left = slow.share_of_peak / best->share_of_peak + kLatencyOfLaunch / slow.launch;
    if (best == &slow || left > kFarBelow) continue;
    const bool by_memory = slow.bound->is_of_memory();
    Finding finding{
        .kind = Kind::kRate,
        .title = fmt::format("The kernels of {} run far below the rate of others in {}", Describe(role), stage.Unit()),
        .evidence = fmt::format("They take {} against a floor of {}{}: {} of the peak {}, where {} reaches {}.{}",
                                stage.Describe(slow.part->own), FormatDuration(*slow.bound->time()),
                                slow.part->even && by_memory ? " under even routing, which reads the most experts" : "",
                                FormatShare(slow.share_of_peak), by_memory ? "bandwidth" : "FLOP rate",
                                Describe(best->part->role), FormatShare(best->share_of_peak), stage.HostBoundCaveat()),
        .subject = std::string(EnumName(role))};
    using enum engines::RemedyKind;
    stage.Prescribe(role == Role::kAttention ? kAttentionKernels
                    : role == Role::kExperts ? kExpertKernels
                                             : stage.GemmRemedy(),
                    finding);
    Ledger ledger = stage.ledger();
    DrawRole(stage, role, 1 - left, ledger, finding);
    stage.Offer(ledger, kLeastKernelShare, std::move(finding));
  }
}

// By the kernels' names alone, so it needs no config.
void FindUnquantisedModules(StageCase& stage) {
  if (stage.summary.stage != timeline::Stage::kDecode) return;
  const kernels::KernelRow* example = nullptr;
  Nanos narrow = 0;
  for (const kernels::KernelRow& kernel : stage.tables.kernels) {
    if (kernel.width != Width::kNarrower || IsAttention(kernel.category)) continue;
    narrow += stage.ledger().PartOf(kernel);
    if (example == nullptr) example = &kernel;
  }
  if (example == nullptr || Share(narrow, stage.period()) < kLeastQuantisedShare) return;
  const std::pair<const char*, std::vector<Role>> modules[] = {
      {"The LM head is", {Role::kLmHead}},
      {"Attention's projections are", {Role::kQkv, Role::kAttentionOutput}},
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
      if (work.width != Width::k16Bits || work.own < work.launches * kShortestHalvedGemm) continue;
      DrawRole(stage, role, kSavedByHalving, ledger, finding);
      own += stage.summary.usual.own[role];
    }
    if (own == 0) continue;
    finding.evidence = fmt::format(
        "By their names, the kernels of {} multiply 16-bit weights, and take {} of {}; {} reads narrower ones. The "
        "saving is for 8 bits.{}",
        Join(finding.rows, " and "), stage.Describe(own), stage.Unit(), example->label, stage.HostBoundCaveat());
    stage.Prescribe(engines::RemedyKind::kQuantiseModule, finding);
    finding.action += kCheckAccuracy;
    stage.Offer(ledger, kLeastLossyShare, std::move(finding));
  }
}

void FindCacheReads(StageCase& stage) {
  const floors::StageFloor* floor = TrustedFloor(stage);
  const floors::Part* cache = floor != nullptr ? floor->Find(Role::kAttention) : nullptr;
  if (cache == nullptr || !cache->strict || !cache->strict->is_of_memory() || stage.has_prompts()) return;
  // Even routing reads the most, so the cache's share is at least this.
  const double all = floor->even.value_or(floor->strict).bytes;
  if (!floor->is_complete || cache->strict->bytes < kDominantCacheShare * all) return;
  const std::string evidence = fmt::format(
      "Attention reads {}{} of the step's {}, in {}, and takes {}.", floor->has_exact_lengths ? "" : "at least ",
      FormatSize(cache->strict->bytes), FormatSize(all), cache->format, stage.Describe(cache->own));
  if (cache->bytes_in_16_bits == 0) {
    return stage.AddNote(
        {"kv_reads", evidence + " The cache is quantised already, so only shorter contexts read less."});
  }
  Finding finding{.kind = Kind::kKvCache,
                  .title = fmt::format("Reading the KV cache dominates {}", stage.Unit()),
                  .evidence = evidence + (floor->cache_is_assumed ? " The cache's type is assumed: check it." : "") +
                              stage.HostBoundCaveat(),
                  .subject = "kv_cache",
                  .may_cost_accuracy = true};
  stage.Prescribe(engines::RemedyKind::kQuantiseCache, finding);
  finding.action += kCheckAccuracy;
  Ledger ledger = stage.ledger();
  DrawRole(stage, Role::kAttention, kSavedByHalving, ledger, finding);
  stage.Offer(ledger, kLeastLossyShare, std::move(finding));
}

void FindStepNearFloor(StageCase& stage) {
  const floors::StageFloor* floor = TrustedFloor(stage);
  if (floor == nullptr || !floor->strict.is_of_memory() || stage.has_prompts()) return;
  const Nanos step = Scaled(floor->step, Share(stage.period(), stage.summary.period));
  const double share = Share(*floor->strict.time(), step);
  if (share < kNearFloorShare || share > 1) return;
  Finding finding{
      .kind = Kind::kFloor,
      .title = fmt::format("Only fewer bytes or a larger batch will help: {} is near its floor", stage.Unit()),
      .evidence = fmt::format("It must read {}, which takes {} at the peak bandwidth: {} of its {}.",
                              FormatSize(floor->strict.bytes), FormatDuration(*floor->strict.time()),
                              FormatShare(share), FormatDuration(step)),
      .subject = "floor"};
  Finding lossy = finding;
  Ledger ledger = stage.ledger();
  // The engines quantise at load only a checkpoint that is not quantised, and never its head.
  const auto is_layers_weights = [](const floors::Part& part) {
    return part.strict && IsModelWork(part.role) && !IsMixer(part.role) && part.role != Role::kLmHead &&
           part.role != Role::kRouter;
  };
  bool all_wide = true;
  for (const floors::Part& part : floor->parts) {
    if (!is_layers_weights(part)) continue;
    all_wide &= part.bytes_in_16_bits == part.strict->bytes;
    DrawRole(stage, part.role, kSavedByHalving, ledger, lossy);
  }
  constexpr const char* kLargerBatch = "A larger batch or speculative decoding reads the same weights for more tokens.";
  stage.Prescribe(engines::RemedyKind::kQuantiseWeights, lossy);
  lossy.evidence += " The saving is for weights of 8 bits.";
  lossy.action += fmt::format("{} {}", kCheckAccuracy, kLargerBatch);
  lossy.may_cost_accuracy = true;
  if (all_wide && stage.Offer(ledger, kLeastLossyShare, std::move(lossy))) return;
  finding.action = fmt::format("Leave the kernels as they are. {}", kLargerBatch);
  stage.State(std::move(finding));
}

}  // namespace stepscope::triage
