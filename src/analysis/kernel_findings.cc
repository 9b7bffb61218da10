#include <fmt/core.h>

#include "analysis/findings.h"
#include "base/text.h"

namespace stepscope::analysis {
namespace {

// Where the engine has the fused form it takes a flag; otherwise a new kernel, which must be worth more.
constexpr double kLeastProvidedShare = 0.01;
constexpr double kLeastUnprovidedShare = 0.02;

std::string HostBoundCaveat(const StageFindings& stage) {
  const bool starved = stage.idle.per_step.host * 4 > stage.period();
  return starved ? " The step waits for its host, so this shows in full only once that is mended." : "";
}

std::string DescribeChain(const std::vector<std::string>& labels) {
  constexpr std::size_t kMostShown = 6;
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < labels.size() && parts.size() < kMostShown; ++i) parts.push_back(Shorten(labels[i], 40));
  if (labels.size() > kMostShown) parts.push_back(fmt::format("{} more", labels.size() - kMostShown));
  return Join(parts, " → ");
}

}  // namespace

void AddFusionFindings(StageFindings& stage) {
  int unknown_chains = 0;
  for (const tables::FusionRow& row : stage.tables.fusion) {
    const Nanos saving = stage.PerStep(row.saving);
    if (row.fused || !stage.IsWorth(saving, row.engine_provides ? kLeastProvidedShare : kLeastUnprovidedShare))
      continue;
    if (row.family.empty() && ++unknown_chains > 1) continue;
    const std::string where = row.location.empty() ? "" : ", from " + row.location;
    stage.Add({.kind = "fusion",
               .title = row.family.empty() ? fmt::format("A chain of {} small kernels repeats", row.kernels.size())
                                           : fmt::format("Fuse: {}", row.title),
               .evidence = fmt::format("{} runs {} in {} and takes {} ({}){}.{}", DescribeChain(row.labels),
                                       FormatCount(std::max<Nanos>(1, stage.PerStep(row.occurrences)), "time"),
                                       stage.Unit(), FormatDuration(stage.PerStep(row.total)),
                                       FormatShare(Share(stage.PerStep(row.total), stage.period())), where,
                                       HostBoundCaveat(stage)),
               .action = row.advice,
               .saving = saving,
               .kernels = row.all_kernels});
  }
}

}  // namespace stepscope::analysis
