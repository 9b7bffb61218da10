#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/findings.h"
#include "base/core/text.h"

namespace stepscope::findings {
namespace {

// Where the engine has the fused form it takes a flag; otherwise a new kernel, which must be worth more.
constexpr double kLeastProvidedShare = 0.01;
constexpr double kLeastUnprovidedShare = 0.03;
constexpr double kLeastLayerShare = 0.01;
constexpr double kLeastRooflineShare = 0.03;
// A shorter one is bound by latency, which no tuning removes.
constexpr Nanos kShortestTunableGemm = 15 * kMicrosecond;
// Of its stage. A smaller GEMM is neither worth tuning nor a fair yardstick.
constexpr double kLeastGemmShare = 0.02;
// A GEMM that reaches more than this of the best one's share of the roof differs by its shape alone.
constexpr double kNearBestGemm = 0.75;
// With more of a step than this spent waiting for the host, faster kernels mostly lengthen the wait.
constexpr double kHostBoundShare = 0.25;
// Of a slow layer's excess. With less in one kernel, the whole layer is called slow.
constexpr double kOneKernelShare = 0.6;
// With fewer, a layer's being slow may be chance.
constexpr int kFewestConvincingPasses = 3;
constexpr std::size_t kMostGemmsNamed = 3, kMostChainKernelsNamed = 6;

std::string HostBoundCaveat(const StageFindings& stage) {
  const bool starved = Share(stage.idle.per_step.host, stage.period()) > kHostBoundShare;
  return starved ? " The step waits for its host, so this shows in full only once that is mended." : "";
}

}  // namespace

void AddFusionFindings(StageFindings& stage) {
  int unknown_chains = 0;
  for (const kernels::FusionRow& row : stage.tables.fusion) {
    const Nanos saving = stage.PerStep(row.saving);
    if (row.fused || !stage.IsWorth(saving, row.engine_provides ? kLeastProvidedShare : kLeastUnprovidedShare))
      continue;
    if (row.family.empty() && ++unknown_chains > 1) continue;
    const std::int64_t times = std::max<std::int64_t>(1, stage.PerStep(row.occurrences));
    const std::string where = row.location.empty() ? "" : ", from " + row.location;
    stage.Add(
        {.kind = "fusion",
         .title = row.family.empty() ? fmt::format("A chain of {} small kernels repeats", row.kernels.size())
                                     : fmt::format("Fuse: {}", row.title),
         .evidence = fmt::format(
             "{} runs {} in {} and takes {} ({}){}.{}", kernels::DescribeChain(row, kMostChainKernelsNamed),
             times == 1 ? "once" : FormatCount(times, "time"), stage.Unit(), FormatDuration(stage.PerStep(row.total)),
             FormatShare(Share(stage.PerStep(row.total), stage.period())), where, HostBoundCaveat(stage)),
         .action = row.advice,
         .saving = saving,
         .kernels = row.all_kernels,
         .subject = row.family.empty() ? row.kernels.front() : row.family});
  }
}

void AddLayerFinding(StageFindings& stage) {
  const layers::StageLayers* layers = FindStage(stage.rank.layers.stages, stage.summary.stage);
  if (layers == nullptr || layers->outliers.empty()) return;
  const layers::Outlier& outlier = layers->outliers.front();
  const Nanos saving =
      outlier.excess * std::min<std::int64_t>(layers->passes, stage.summary.steps) / stage.summary.steps;
  if (!stage.IsWorth(saving, kLeastLayerShare)) return;
  const bool one_kernel = outlier.kernel_share > kOneKernelShare;
  const std::string cause =
      !one_kernel ? "All its kernels are slower."
      : outlier.kernel_usual == 0
          ? fmt::format("It alone runs {}, for {}.", outlier.kernel.label, FormatDuration(outlier.kernel.time))
          : fmt::format("{} takes {} there and {} elsewhere.", outlier.kernel.label,
                        FormatDuration(outlier.kernel.time), FormatDuration(outlier.kernel_usual));
  stage.Add(
      {.kind = "layer",
       .title = fmt::format("Layer {} takes {:.1f} times as long as similar layers in {}", outlier.layer, outlier.ratio,
                            stage.Unit()),
       .evidence =
           fmt::format("{} It is slow in {} of {}.", cause, outlier.slow_passes, FormatCount(layers->passes, "pass")),
       .action =
           layers->passes < kFewestConvincingPasses
               ? "Capture more steps to see whether it stays slow: once may be chance."
               : "Look for what sets this layer apart: its data type, quantization, attention window or expert load.",
       .saving = saving,
       .kernels = {outlier.kernel.name},
       .subject = std::to_string(outlier.layer)});
}

// The peak is out of reach, so the yardstick is the best that a large GEMM of this stage does under the same bound.
void AddRooflineFinding(StageFindings& stage) {
  std::vector<const roofline::Entry*> gemms;
  std::map<roofline::Bound, double> best;
  for (const roofline::Entry& entry : stage.rank.roofline.entries) {
    if (entry.stage != stage.summary.stage || entry.kind != roofline::Kind::kGemm || !entry.share_of_roof) continue;
    if (entry.share_of_stage < kLeastGemmShare || entry.total < entry.launches * kShortestTunableGemm) continue;
    gemms.push_back(&entry);
    best[*entry.bound] = std::max(best[*entry.bound], *entry.share_of_roof);
  }
  const layers::StageLayers* layers = FindStage(stage.rank.layers.stages, stage.summary.stage);
  Finding finding{.kind = "roofline"};
  std::vector<std::string> parts;
  for (const roofline::Entry* gemm : gemms) {
    const double target = best[*gemm->bound];
    if (*gemm->share_of_roof > kNearBestGemm * target || parts.size() == kMostGemmsNamed) continue;
    Nanos saving = static_cast<Nanos>(static_cast<double>(gemm->per_step) * (1 - *gemm->share_of_roof / target));
    if (layers != nullptr && !layers->outliers.empty() && layers->outliers[0].kernel.label == gemm->kernel) {
      saving -= std::min(saving, layers->outliers[0].excess);
    }
    finding.saving += saving;
    const std::string_view module = timeline::ModuleTail(gemm->module);
    parts.push_back(fmt::format("{} ({}) takes {} at {} of the {} roof, where another reaches {}",
                                module.empty() ? gemm->op : module, gemm->shape, FormatDuration(gemm->per_step),
                                FormatShare(*gemm->share_of_roof), EnumName(*gemm->bound), FormatShare(target)));
  }
  if (!stage.IsWorth(finding.saving, kLeastRooflineShare)) return;
  finding.title = fmt::format("{} further from the roofline than the rest in {}",
                              parts.size() == 1 ? "A GEMM is" : "Some GEMMs are", stage.Unit());
  finding.evidence = Join(parts, "; ") + "." + HostBoundCaveat(stage);
  finding.action =
      "Tune the GEMM library for these shapes, or try another GEMM back end. A smaller matrix may not get all the way.";
  stage.Add(std::move(finding));
}

}  // namespace stepscope::findings
