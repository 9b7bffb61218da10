#include <fmt/core.h>

#include "analysis/triage/rules.h"
#include "base/core/text.h"

// These rules look for kernels that could be faster, fused or avoided.
namespace stepscope::triage {
namespace {

// These are shares of the period. The more work a fusion needs, the more it must save. It may need only a flag or a
// call that the engine has, or a library's kernel, or a new kernel.
constexpr double kMinProvidedShare = 0.01, kMinLibraryShare = 0.03, kMinNewKernelShare = 0.1;
constexpr double kMinLayerShare = 0.01;
// If a GEMM reaches this fraction of the best one's efficiency, its shape alone can explain the difference.
constexpr double kNearBestGemm = 0.75;
// Ampere's matrix instructions reach about two thirds of Hopper's peak rate, and less of Blackwell's.
constexpr double kOlderKernelExcess = 1.0 / 3;
// This much of a launch's time remains, however fast its arithmetic becomes.
constexpr Nanos kFixedLaunchTime = 5 * kMicrosecond;
// With fewer passes, a layer may have been slow by chance.
constexpr int kMinConvincingPasses = 3;
constexpr std::size_t kMaxNamed = 3, kMaxChainKernelsNamed = 6;

std::string DescribeLaunchCount(const RuleContext& stage, std::int64_t launches) {
  const std::int64_t times = launches / stage.summary.steps;
  return times <= 1 ? "once" : FormatCount(times, "time");
}

// Converts own time summed over the stage into time per step.
Nanos PerStep(const RuleContext& stage, Nanos own) {
  return Scaled(stage.summary.budget.busy(), Share(own, stage.tables.own));
}

std::string DescribeSource(std::string_view location) {
  return location.empty() ? "" : fmt::format(", from {}", location);
}
std::string DescribeSource(const kernels::KernelRow& kernel) {
  const bool has_main_site = !kernel.sites.empty() && 2 * kernel.sites[0].own >= kernel.own;
  return DescribeSource(has_main_site ? kernel.sites[0].location : "");
}

std::string DescribeSlowKernels(const layers::Outlier& outlier) {
  if (std::ssize(outlier.slower) == outlier.launches && outlier.launches > 1) return "All of its kernels are slower.";
  std::vector<std::string> parts;
  for (const layers::Kernel& kernel : outlier.slower) {
    if (parts.size() < kMaxNamed) parts.push_back(fmt::format("{} by {}", kernel.label, FormatDuration(kernel.time)));
  }
  return fmt::format("{} of its {} {} slower: {}.", outlier.slower.size(), FormatCount(outlier.launches, "kernel"),
                     outlier.slower.size() == 1 ? "is" : "are", Join(parts, ", "));
}

std::string CopyAction(const kernels::KernelRow& kernel) {
  const bool pageable = Contains(kernel.name, "Pageable");
  if (Contains(kernel.name, "HtoD")) {
    return pageable
               ? "Keep this data on the GPU, or copy it from pinned memory with non_blocking=True on a second stream."
               : "Keep this data on the GPU and update only what changed, or copy it a step ahead on a second stream.";
  }
  if (Contains(kernel.name, "DtoH")) {
    return "Reduce this data on the GPU before it is copied, or copy it to pinned memory on a second stream.";
  }
  return fmt::format(
      "{}Create the tensor with the dtype, layout and device that the next kernel needs, or convert it once at load "
      "time.",
      kernel.sites.empty()
          ? "To find its source, record Python stacks, and pass --mapping-input if it runs in a graph. "
          : "");
}

double RoofTimeOfCall(const roofline::Entry& gemm) { return *gemm.share_of_roof * Share(gemm.total, gemm.launches); }

void FindSlowLayers(RuleContext& stage) {
  const layers::StageLayers* layers = FindStage(stage.rank.layers.stages, stage.summary.stage);
  if (layers == nullptr) return stage.Reject("No layers were found.");
  const bool convincing = layers->passes >= kMinConvincingPasses;
  for (std::size_t i = 0; i < std::min(convincing ? kMaxNamed : 1, layers->outliers.size()); ++i) {
    const layers::Outlier& outlier = layers->outliers[i];
    // A kernel that only the first or last layer runs belongs to the start or end of the pass.
    const bool at_an_end = outlier.layer == 0 || outlier.layer + 1 == std::ssize(layers->layers);
    if (outlier.slower.empty() || (at_an_end && outlier.kernel_typical == 0)) continue;
    Finding finding{
        .kind = Kind::kLayer,
        .title = fmt::format("Layer {} takes {:.1f} times as long as similar layers in {}", outlier.layer,
                             outlier.ratio, stage.StepName()),
        .evidence = fmt::format("{} It is slow in {} of {}.", DescribeSlowKernels(outlier), outlier.slow_passes,
                                FormatCount(layers->passes, "pass")),
        .action = !convincing
                      ? "Capture more steps to see whether it stays slow, since this may be chance."
                      : "Check the model's config and checkpoint for what differs in this layer: its data type, "
                        "quantisation, attention window or expert load.",
        .rows = {std::to_string(outlier.layer)},
        .subject = std::to_string(outlier.layer)};
    std::map<std::string_view, Nanos> excesses;
    for (const layers::Kernel& kernel : outlier.slower) excesses[kernel.name] += kernel.time;
    Ledger ledger = stage.ledger();
    for (const auto& [name, excess] : excesses) {
      const kernels::KernelRow& kernel = stage.KernelNamed(name);
      ledger.DrawKernel(kernel, Share(excess * layers->passes, kernel.own));
      finding.kernels.push_back(kernel.name);
    }
    stage.AddFinding(ledger, kMinLayerShare, std::move(finding));
  }
}

void FindChains(RuleContext& stage) {
  using enum catalog::Advice::Kind;
  std::int64_t launches = 0;
  for (const kernels::KernelRow& kernel : stage.tables.kernels) launches += kernel.launches;
  const steps::LateZone& forward = stage.lateness[steps::Zone::kForward];
  std::map<std::string_view, Nanos> saved;  // What earlier chains saved, on other launches of the same kernels.
  for (const kernels::FusionRow& row : stage.tables.fusion) {
    if (row.fused || Share(row.total, stage.tables.own) < kMinProvidedShare) continue;
    Ledger ledger = stage.ledger();
    for (const auto& [name, saving] : row.saving_by_kernel) {
      const kernels::KernelRow& kernel = stage.KernelNamed(name);
      ledger.DrawKernel(kernel, Share(saving, kernel.own - saved[name]));
    }
    // Fusion also removes the gaps between the chain's kernels.
    ledger.DrawLaunch(Scaled(forward.idle.launch - forward.slow_launches,
                             Share(row.occurrences * (std::ssize(row.kernels) - 1), launches)));
    const std::string time = stage.TimeAndShare(PerStep(stage, row.total));
    const double min_share = row.advice.kind == kNewKernel ? kMinNewKernelShare
                             : row.advice.kind == kLibrary ? kMinLibraryShare
                                                           : kMinProvidedShare;
    if (row.advice.kind == kBlocked) {
      if (Share(stage.Saving(ledger), stage.period()) < min_share) continue;
      stage.AddNote({"fusion_not_applicable", fmt::format("{} is not fused in {}, where its kernels take {}. {}",
                                                          row.title, stage.StepName(), time, row.advice.text)});
      continue;
    }
    Finding finding{.kind = Kind::kFusion,
                    .title = row.family.empty() ? fmt::format("A repeated chain of {} small kernels could be fused",
                                                              row.kernels.size())
                                                : fmt::format("Fuse: {}", row.title),
                    .evidence = fmt::format("{} runs {} in {} and takes {}{}.{}",
                                            kernels::DescribeChain(row, kMaxChainKernelsNamed),
                                            DescribeLaunchCount(stage, row.occurrences), stage.StepName(), time,
                                            DescribeSource(row.location), stage.HostBoundCaveat()),
                    .action = row.advice.text,
                    .change = row.advice.change,
                    .kernels = row.all_kernels,
                    .rows = {row.family},
                    .subject = row.family.empty() ? row.kernels.front() : row.family};
    if (!stage.AddFinding(ledger, min_share, std::move(finding))) continue;
    for (const auto& [name, saving] : row.saving_by_kernel) saved[name] += saving;
  }
}

void FindLargeCopies(RuleContext& stage) {
  for (const kernels::KernelRow& kernel : stage.tables.kernels) {
    if (!kernel.is_copy) continue;
    const auto overlap = std::ranges::find(stage.tables.overlap, kernel.name, &kernels::OverlapRow::kernel);
    if (overlap->status == kernels::OverlapStatus::kHidden) continue;
    Ledger ledger = stage.ledger();
    ledger.DrawKernel(kernel, Share(kernel.long_own, kernel.own));
    stage.AddFinding(ledger, kMinKernelShare,
                     {.kind = Kind::kCopy,
                      .title = fmt::format("Large copies or casts slow down {}", stage.StepName()),
                      .evidence = fmt::format(
                          "{} runs {} and takes {}{}.{}", kernel.label, DescribeLaunchCount(stage, kernel.launches),
                          stage.TimeAndShare(ledger.PartOf(kernel)), DescribeSource(kernel), stage.HostBoundCaveat()),
                      .action = CopyAction(kernel),
                      .kernels = {kernel.name},
                      .subject = kernel.name});
  }
}

// Returns the share of an FP32 kernel's time that it would take in 16 bits, which at least halve its bytes.
double ShareLeftIn16Bits(const RuleContext& stage, const kernels::KernelRow& kernel) {
  constexpr double kHalf = 0.5;
  const std::optional<catalog::Gpu>& gpu = stage.rank.roofline.gpu;
  const bool has_rates = gpu && gpu->tflops.contains("fp32") && gpu->tflops.contains("fp16");
  // A product of a matrix and a vector is bound by memory, so faster arithmetic does not help it.
  if (!has_rates || Contains(kernel.name, "gemv")) return kHalf;
  return std::min(kHalf, gpu->tflops.at("fp32") / gpu->tflops.at("fp16"));
}

void FindFp32Kernels(RuleContext& stage) {
  Finding finding{.kind = Kind::kPrecision,
                  .title = fmt::format("Matrix work runs in FP32 in {}", stage.StepName()),
                  .action =
                      "Load the model in bfloat16 or float16, or run it under autocast. This can cost accuracy, so "
                      "check its outputs.",
                  .subject = "fp32",
                  .may_cost_accuracy = true};
  Ledger ledger = stage.ledger();
  std::vector<std::string> labels;
  Nanos time = 0;
  for (const kernels::KernelRow& kernel : stage.tables.kernels) {
    // Models keep their routers in FP32 on purpose.
    if (!kernel.in_fp32 || (!kernel.roles.empty() && kernel.roles[0].role == llm::Role::kRouter)) continue;
    const double scalable = 1 - Share(kernel.launches * kFixedLaunchTime, kernel.own);
    ledger.DrawKernel(kernel, scalable * (1 - ShareLeftIn16Bits(stage, kernel)));
    time += ledger.PartOf(kernel);
    finding.kernels.push_back(kernel.name);
    if (labels.size() < kMaxNamed) labels.push_back(kernel.label);
  }
  finding.evidence = fmt::format(
      "Kernels that compute in FP32, such as {}, take {}. In 16 bits they would read half as much and could use the "
      "GPU's matrix units, which would save about {} of their time.{}",
      Join(labels, ", "), stage.TimeAndShare(time), FormatShare(Share(stage.Saving(ledger), time)),
      stage.HostBoundCaveat());
  stage.AddFinding(ledger, kMinKernelShare, std::move(finding));
}

void FindOldKernels(RuleContext& stage) {
  Finding finding{
      .kind = Kind::kArchitecture,
      .title = fmt::format("Kernels built for an older GPU run in {}", stage.StepName()),
      .action =
          "Install builds of PyTorch, cuBLAS and the attention library that target this GPU. If you already have them, "
          "check these calls: sizes that are not a multiple of 8 fall back to older kernels.",
      .subject = "architecture"};
  Ledger ledger = stage.ledger();
  std::vector<std::string> parts;
  for (const kernels::KernelRow& kernel : stage.tables.kernels) {
    if (!kernel.for_older_gpu || kernel.in_fp32) continue;
    ledger.DrawKernel(kernel, kOlderKernelExcess * Share(kernel.long_own, kernel.own));
    finding.kernels.push_back(kernel.name);
    if (parts.size() < kMaxNamed)
      parts.push_back(fmt::format("{} takes {}", kernel.label, stage.TimeAndShare(ledger.PartOf(kernel))));
  }
  finding.evidence = fmt::format(
      "{}. Their names show that they do not use the matrix instructions of the {}. The saving is estimated as a third "
      "of their long launches' time.{}",
      Join(parts, "; "), stage.identity.device.empty() ? "device" : stage.identity.device, stage.HostBoundCaveat());
  stage.AddFinding(ledger, kMinKernelShare, std::move(finding));
}

// No GEMM reaches the peak rate, so each is compared with the best GEMM that has a similar size and the same bound.
void FindSlowGemms(RuleContext& stage) {
  std::vector<const roofline::Entry*> gemms;
  for (const roofline::Entry& entry : stage.rank.roofline.entries) {
    if (entry.stage != stage.summary.stage || entry.kind != roofline::Kind::kGemm || !entry.share_of_roof) continue;
    if (entry.share_of_stage >= kMinGemmShare && entry.total >= entry.launches * kMinTunableGemm)
      gemms.push_back(&entry);
  }
  if (gemms.empty()) return stage.Reject("No large GEMM has both a known shape and a known peak rate.");
  Finding finding{.kind = Kind::kRoofline, .subject = "gemm"};
  Ledger ledger = stage.ledger();
  std::vector<std::string> parts;
  for (const roofline::Entry* gemm : gemms) {
    double target = 0;
    for (const roofline::Entry* other : gemms) {
      const bool fair =
          other->bound == gemm->bound && RoofTimeOfCall(*other) <= kMaxComparedSizeRatio * RoofTimeOfCall(*gemm);
      if (fair) target = std::max(target, *other->share_of_roof);
    }
    if (*gemm->share_of_roof > kNearBestGemm * target || parts.size() == kMaxNamed) continue;
    const kernels::KernelRow& kernel =
        *std::ranges::find(stage.tables.kernels, gemm->kernel, &kernels::KernelRow::label);
    ledger.DrawKernel(kernel, Share(gemm->total, kernel.own) * (1 - *gemm->share_of_roof / target));
    finding.kernels.push_back(kernel.name);
    finding.rows.push_back(gemm->shape);
    const std::string_view module = timeline::ModuleTail(gemm->module);
    parts.push_back(fmt::format("{} ({}) takes {} and reaches {} of the {} roofline, while a similar GEMM reaches {}",
                                module.empty() ? gemm->op : module, gemm->shape, FormatDuration(gemm->per_step),
                                FormatShare(*gemm->share_of_roof), EnumName(*gemm->bound), FormatShare(target)));
  }
  finding.title = fmt::format("{} much less efficient than the others in {}",
                              parts.size() == 1 ? "A GEMM is" : "Some GEMMs are", stage.StepName());
  finding.evidence = Join(parts, "; ") + "." + stage.HostBoundCaveat();
  stage.SetRemedy(stage.GemmRemedy(), finding);
  stage.AddFinding(ledger, kMinKernelShare, std::move(finding));
}

}  // namespace

void ApplyKernelRules(RuleContext& stage) {
  stage.Apply(Kind::kLayer, "a layer that is slower than similar ones", FindSlowLayers);
  stage.Apply(Kind::kFusion, "chains of kernels that could be fused", FindChains);
  stage.Apply(Kind::kCopy, "large copies and casts", FindLargeCopies);
  stage.Apply(Kind::kPrecision, "matrix work in FP32", FindFp32Kernels);
  stage.Apply(Kind::kArchitecture, "kernels built for an older GPU", FindOldKernels);
  stage.Apply(Kind::kRoofline, "a GEMM that is less efficient than similar ones", FindSlowGemms);
}

}  // namespace stepscope::triage
