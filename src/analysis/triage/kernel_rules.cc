#include <fmt/core.h>

#include "analysis/triage/rules.h"
#include "base/core/text.h"

namespace stepscope::triage {
namespace {

// Shares of the period. The more work a fusion takes, the more it must be worth: a flag or a call in the engine, a
// library's kernel, or a new one.
constexpr double kLeastProvidedShare = 0.01, kLeastLibraryShare = 0.03, kLeastNewKernelShare = 0.1;
constexpr double kLeastLayerShare = 0.01;
// A GEMM that reaches more than this of the best one's share of the roof differs by its shape alone.
constexpr double kNearBestGemm = 0.75;
// Ampere's matrix instructions reach about two thirds of Hopper's peak rate, and less of Blackwell's.
constexpr double kOlderKernelExcess = 1.0 / 3;
// With fewer, a layer's being slow may be chance.
constexpr int kFewestConvincingPasses = 3;
constexpr std::size_t kMostNamed = 3, kMostChainKernelsNamed = 6;

std::string Times(const StageCase& stage, std::int64_t launches) {
  const std::int64_t times = launches / stage.summary.steps;
  return times <= 1 ? "once" : FormatCount(times, "time");
}

// A sum of own time over the stage, as a part of its period.
Nanos PerStep(const StageCase& stage, Nanos own) {
  return Scaled(stage.summary.budget.busy(), Share(own, stage.tables.own));
}

std::string From(std::string_view location) { return location.empty() ? "" : fmt::format(", from {}", location); }
std::string From(const kernels::KernelRow& kernel) {
  return From(kernel.sites.empty() ? "" : kernel.sites[0].location);
}

std::string DescribeSlowKernels(const layers::Outlier& outlier) {
  if (std::ssize(outlier.slower) == outlier.launches && outlier.launches > 1) return "All its kernels are slower.";
  std::vector<std::string> parts;
  for (const layers::Kernel& kernel : outlier.slower) {
    if (parts.size() < kMostNamed) parts.push_back(fmt::format("{} by {}", kernel.label, FormatDuration(kernel.time)));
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
      "{}Have the tensor made in the type, layout and place that its next kernel needs, or convert it once when "
      "loading.",
      kernel.sites.empty() ? "Find its source with Python stacks and, inside a graph, --mapping-input. " : "");
}

double RoofTimeOfCall(const roofline::Entry& gemm) { return *gemm.share_of_roof * Share(gemm.total, gemm.launches); }

}  // namespace

void FindSlowLayers(StageCase& stage) {
  const layers::StageLayers* layers = FindStage(stage.rank.layers.stages, stage.summary.stage);
  if (layers == nullptr) return;
  const bool convincing = layers->passes >= kFewestConvincingPasses;
  for (std::size_t i = 0; i < std::min(convincing ? kMostNamed : 1, layers->outliers.size()); ++i) {
    const layers::Outlier& outlier = layers->outliers[i];
    // What only the first or the last layer runs is the start or the end of the pass.
    const bool at_an_end = outlier.layer == 0 || outlier.layer + 1 == std::ssize(layers->layers);
    if (outlier.slower.empty() || (at_an_end && outlier.kernel_usual == 0)) continue;
    Finding finding{
        .kind = Kind::kLayer,
        .title = fmt::format("Layer {} takes {:.1f} times as long as similar layers in {}", outlier.layer,
                             outlier.ratio, stage.Unit()),
        .evidence = fmt::format("{} It is slow in {} of {}.", DescribeSlowKernels(outlier), outlier.slow_passes,
                                FormatCount(layers->passes, "pass")),
        .action = !convincing
                      ? "Capture more steps to see whether it stays slow: once may be chance."
                      : "Look in the model's config and checkpoint for what sets this layer apart: its data type, "
                        "quantization, attention window or expert load.",
        .rows = {std::to_string(outlier.layer)},
        .subject = std::to_string(outlier.layer)};
    std::map<std::string_view, Nanos> excesses;
    for (const layers::Kernel& kernel : outlier.slower) excesses[kernel.name] += kernel.time;
    Ledger ledger = stage.ledger();
    for (const auto& [name, excess] : excesses) {
      const kernels::KernelRow& kernel = *stage.KernelNamed(name);
      ledger.DrawKernel(kernel, Share(excess * layers->passes, kernel.own));
      finding.kernels.push_back(kernel.name);
    }
    stage.Offer(ledger, kLeastLayerShare, std::move(finding));
  }
}

void FindChains(StageCase& stage) {
  using enum catalog::Advice::Kind;
  std::int64_t launches = 0;
  for (const kernels::KernelRow& kernel : stage.tables.kernels) launches += kernel.launches;
  const steps::LateZone& forward = stage.lateness[steps::Zone::kForward];
  std::map<std::string_view, Nanos> saved;  // By earlier chains, whose launches are others than this one's.
  for (const kernels::FusionRow& row : stage.tables.fusion) {
    if (row.fused || Share(row.total, stage.tables.own) < kLeastProvidedShare) continue;
    Ledger ledger = stage.ledger();
    for (const auto& [name, saving] : row.saving_by_kernel) {
      const kernels::KernelRow& kernel = *stage.KernelNamed(name);
      ledger.DrawKernel(kernel, Share(saving, kernel.own - saved[name]));
    }
    // The gaps between its kernels go too.
    ledger.DrawLaunch(Scaled(forward.idle.launch - forward.slow_launches,
                             Share(row.occurrences * (std::ssize(row.kernels) - 1), launches)));
    const std::string time = stage.Describe(PerStep(stage, row.total));
    const double least = row.advice.kind == kNewKernel ? kLeastNewKernelShare
                         : row.advice.kind == kLibrary ? kLeastLibraryShare
                                                       : kLeastProvidedShare;
    if (row.advice.kind == kBlocked) {
      if (Share(stage.Saving(ledger), stage.period()) < least) continue;
      stage.AddNote({"fusion_not_applicable", fmt::format("{}: not fused in {}, where the chain takes {}. {}",
                                                          row.title, stage.Unit(), time, row.advice.text)});
      continue;
    }
    Finding finding{.kind = Kind::kFusion,
                    .title = row.family.empty() ? fmt::format("A chain of {} small kernels repeats", row.kernels.size())
                                                : fmt::format("Fuse: {}", row.title),
                    .evidence = fmt::format(
                        "{} runs {} in {} and takes {}{}.{}", kernels::DescribeChain(row, kMostChainKernelsNamed),
                        Times(stage, row.occurrences), stage.Unit(), time, From(row.location), stage.HostBoundCaveat()),
                    .action = row.advice.text,
                    .change = row.advice.change,
                    .kernels = row.all_kernels,
                    .rows = {row.family},
                    .subject = row.family.empty() ? row.kernels.front() : row.family};
    if (!stage.Offer(ledger, least, std::move(finding))) continue;
    for (const auto& [name, saving] : row.saving_by_kernel) saved[name] += saving;
  }
}

void FindLargeCopies(StageCase& stage) {
  for (const kernels::KernelRow& kernel : stage.tables.kernels) {
    if (!kernel.is_copy) continue;
    const auto overlap = std::ranges::find(stage.tables.overlap, kernel.name, &kernels::OverlapRow::kernel);
    if (overlap->verdict == kernels::Verdict::kHidden) continue;
    Ledger ledger = stage.ledger();
    ledger.DrawKernel(kernel, Share(kernel.long_own, kernel.own));
    stage.Offer(ledger, kLeastKernelShare,
                {.kind = Kind::kCopy,
                 .title = fmt::format("Large copies or casts hold up {}", stage.Unit()),
                 .evidence = fmt::format("{} runs {} and takes {}{}.{}", kernel.label, Times(stage, kernel.launches),
                                         stage.Describe(ledger.PartOf(kernel)), From(kernel), stage.HostBoundCaveat()),
                 .action = CopyAction(kernel),
                 .kernels = {kernel.name},
                 .subject = kernel.name});
  }
}

void FindOldKernels(StageCase& stage) {
  Finding finding{
      .kind = Kind::kArchitecture,
      .title = fmt::format("Kernels built for an older GPU run in {}", stage.Unit()),
      .action =
          "Install builds of PyTorch, cuBLAS and the attention library that target this GPU. If they do, check these "
          "calls' shapes: sizes that are no multiple of 8, and FP32, fall back to older kernels.",
      .subject = "architecture"};
  Ledger ledger = stage.ledger();
  std::vector<std::string> parts;
  for (const kernels::KernelRow& kernel : stage.tables.kernels) {
    if (!kernel.for_older_gpu) continue;
    ledger.DrawKernel(kernel, kOlderKernelExcess * Share(kernel.long_own, kernel.own));
    finding.kernels.push_back(kernel.name);
    if (parts.size() < kMostNamed)
      parts.push_back(fmt::format("{} takes {}", kernel.label, stage.Describe(ledger.PartOf(kernel))));
  }
  finding.evidence = fmt::format(
      "{}. By their names they do not use the matrix instructions of the {}. The saving is an estimate: a third of "
      "their time.{}",
      Join(parts, "; "), stage.identity.device.empty() ? "device" : stage.identity.device, stage.HostBoundCaveat());
  stage.Offer(ledger, kLeastKernelShare, std::move(finding));
}

// The peak is out of reach, so the yardstick is the best that a GEMM of like size does under the same bound.
void FindSlowGemms(StageCase& stage) {
  std::vector<const roofline::Entry*> gemms;
  for (const roofline::Entry& entry : stage.rank.roofline.entries) {
    if (entry.stage != stage.summary.stage || entry.kind != roofline::Kind::kGemm || !entry.share_of_roof) continue;
    if (entry.share_of_stage >= kLeastGemmShare && entry.total >= entry.launches * kShortestTunableGemm)
      gemms.push_back(&entry);
  }
  Finding finding{.kind = Kind::kRoofline, .subject = "gemm"};
  Ledger ledger = stage.ledger();
  std::vector<std::string> parts;
  for (const roofline::Entry* gemm : gemms) {
    double target = 0;
    for (const roofline::Entry* other : gemms) {
      const bool fair =
          other->bound == gemm->bound && RoofTimeOfCall(*other) <= kLargestYardstick * RoofTimeOfCall(*gemm);
      if (fair) target = std::max(target, *other->share_of_roof);
    }
    if (*gemm->share_of_roof > kNearBestGemm * target || parts.size() == kMostNamed) continue;
    const kernels::KernelRow& kernel =
        *std::ranges::find(stage.tables.kernels, gemm->kernel, &kernels::KernelRow::label);
    ledger.DrawKernel(kernel, Share(gemm->total, kernel.own) * (1 - *gemm->share_of_roof / target));
    finding.kernels.push_back(kernel.name);
    finding.rows.push_back(gemm->shape);
    const std::string_view module = timeline::ModuleTail(gemm->module);
    parts.push_back(fmt::format("{} ({}) takes {} at {} of the {} roof, where another reaches {}",
                                module.empty() ? gemm->op : module, gemm->shape, FormatDuration(gemm->per_step),
                                FormatShare(*gemm->share_of_roof), EnumName(*gemm->bound), FormatShare(target)));
  }
  finding.title = fmt::format("{} further from the roofline than the rest in {}",
                              parts.size() == 1 ? "A GEMM is" : "Some GEMMs are", stage.Unit());
  finding.evidence = Join(parts, "; ") + "." + stage.HostBoundCaveat();
  stage.Prescribe(stage.GemmRemedy(), finding);
  stage.Offer(ledger, kLeastKernelShare, std::move(finding));
}

}  // namespace stepscope::triage
