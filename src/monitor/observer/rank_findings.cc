// Finds the rank that the others wait for. Collectives make all ranks finish a step together, so the slow one does not
// look busier. It is the one that spends the least time inside collectives, since it arrives last and never waits.
#include <fmt/format.h>

#include "base/core/statistics.h"
#include "monitor/observer/findings.h"

namespace stepscope::observer {
namespace {

// Ranks publish at different moments, so the launch rates of those that run the same steps differ a little.
constexpr double kInStepShare = 0.85;
// GPUs of one model differ by a few per cent, so a smaller slowdown means nothing.
constexpr double kNotableSlowdown = 1.25;
// A rank is idle if it has less than the first share of the others' work, while they are busy for more than the second
// share of the time. A trickle of requests cannot explain that.
constexpr double kFarLessShare = 0.5, kWorkingShare = 0.2;

// One rank's GPU work. Times are shares of wall time, and launches are counted per second.
struct RankLoad {
  std::string name;
  double work = 0, launches = 0;
  double collective = 0, collective_launches = 0;  // These cover collectives, and graphs that contain one.
  bool opaque = false;                             // It replays graphs whose contents are not known.
};

std::vector<RankLoad> MeasureRanks(const State& state, const metrics::Window& window) {
  std::vector<RankLoad> ranks;
  for (const GpuProcess& process : state.gpu_processes) {
    if (process.rank < 0 || !process.alive) continue;
    if (!process.SeesAllKernels()) return {};
    RankLoad load{fmt::format("Rank {} (process {})", process.rank, process.pid)};
    const auto own = [&](const char* family) {
      std::vector<const metrics::Series*> found = state.store.Named(fmt::format("{}{}", Name(process.vendor), family));
      std::erase_if(found, [&](auto* one) {
        return metrics::TagValue(one->latest.tags, "process.pid") != std::to_string(process.pid);
      });
      return found;
    };
    for (const metrics::Series* lost : own("_dropped_records")) {
      if (window.Values(*lost)[0] > 0 && metrics::TagValue(lost->latest.tags, "cause") != "late") return {};
    }
    for (const char* family : {"_kernel_categories_nanoseconds", "_graphs_nanoseconds"}) {
      for (const metrics::Series* series : own(family)) {
        for (std::size_t i = 0; i < series->latest.frames.size(); ++i) {
          const std::string& frame = series->latest.frames[i]->name;
          const double share = window.PerSecond(*series, 2 * i).value_or(0) / 1e9;
          const double launches = window.PerSecond(*series, 2 * i + 1).value_or(0);
          load.work += share;
          load.launches += launches;
          const auto graph = state.graphs.find(frame);
          load.opaque |=
              launches > 0 && graph == state.graphs.end() && series->latest.name.ends_with("graphs_nanoseconds");
          if (graph == state.graphs.end() ? frame != "communication" : !graph->second.has_collective) continue;
          load.collective += share;
          load.collective_launches += launches;
        }
      }
    }
    ranks.push_back(std::move(load));
  }
  return ranks;
}

// Returns the median of each figure over all ranks except one.
RankLoad OtherRanks(const std::vector<RankLoad>& ranks, const RankLoad& excluded) {
  RankLoad typical;
  for (const auto figure :
       {&RankLoad::work, &RankLoad::launches, &RankLoad::collective, &RankLoad::collective_launches}) {
    std::vector<double> values;
    for (const RankLoad& rank : ranks) {
      if (&rank != &excluded) values.push_back(rank.*figure);
    }
    typical.*figure = Median(values);
  }
  return typical;
}

bool InStep(double launches, double others) {
  return others > 0 && launches > kInStepShare * others && others > kInStepShare * launches;
}

// Returns how far the rank lags, as a share of wall time, and the evidence. The lag is 0 if it keeps up.
std::pair<double, std::string> Lag(const RankLoad& rank, const RankLoad& others) {
  constexpr double kNoticeable = 0.1;
  if (InStep(rank.collective_launches, others.collective_launches) &&
      others.collective - rank.collective > kNoticeable) {
    return {others.collective - rank.collective,
            fmt::format("It spends {} of the time in collectives or graphs that contain them. The others spend {}, "
                        "because they wait for it.",
                        FormatShare(rank.collective), FormatShare(others.collective))};
  }
  if (rank.collective_launches > 0 || others.collective_launches > 0 || !InStep(rank.launches, others.launches))
    return {};
  const double slowdown = (rank.work / rank.launches) / (others.work / others.launches);
  // Hidden collectives would reverse this comparison, so every launch must be a known kernel or graph.
  if (rank.opaque || slowdown < kNotableSlowdown || rank.work - others.work < kNoticeable) return {};
  return {rank.work - others.work,
          fmt::format("Its GPU takes {:.1f} times as long as the others' for the same launches.", slowdown)};
}

}  // namespace

void CheckRanks(const State& state, Nanos now, std::vector<Finding>& out) {
  constexpr Nanos kHold = 3 * kSecond;
  const std::vector<RankLoad> ranks = MeasureRanks(state, state.store.Last(10 * kSecond, now));
  if (ranks.size() < 2) return;
  double worst = 0;
  Finding lagging;
  for (const RankLoad& rank : ranks) {
    const RankLoad others = OtherRanks(ranks, rank);
    if (const auto [lag, evidence] = Lag(rank, others); lag > worst) {
      worst = lag;
      lagging = {.kind = Kind::kRankLags,
                 .severity = Severity::kWarning,
                 .title = rank.name + " lags behind the others",
                 .evidence = evidence,
                 .action =
                     "Check its GPU for throttling, and its process for a busy CPU or a distant NUMA node. In an MoE "
                     "model, its experts may get more of the load.",
                 .subject = rank.name,
                 .hold_ns = kHold};
    }
    if (others.work > kWorkingShare && rank.work < kFarLessShare * others.work &&
        rank.launches < kFarLessShare * others.launches) {
      out.push_back(
          {.kind = Kind::kRankIdle,
           .severity = Severity::kWarning,
           .title = rank.name + " lags behind the others, with far less work",
           .evidence = fmt::format("Its kernels take {} of the time, and the others' take {}.", FormatShare(rank.work),
                                   FormatShare(others.work)),
           .action = "Under data parallelism, check how requests are routed. Otherwise the rank may have hung.",
           .subject = rank.name,
           .hold_ns = 2 * kHold});
    }
  }
  if (worst > 0) out.push_back(std::move(lagging));
}

}  // namespace stepscope::observer
