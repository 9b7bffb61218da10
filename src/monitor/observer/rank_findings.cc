// Which rank the others wait for. Collectives make all ranks finish a step together, so the slow one does not look
// busier: it is the one that spends least time inside collectives, since it arrives last and never waits.
#include <fmt/format.h>

#include "base/core/statistics.h"
#include "monitor/observer/findings.h"

namespace stepscope::observer {
namespace {

// Ranks publish at different moments, so the launch rates of those that run the same steps differ a little.
constexpr double kInStepShare = 0.85;
// GPUs of one model differ by a few per cent.
constexpr double kNotableSlowdown = 1.25;
// A rank is idle if it has less than this share of the others' work, while they work for more of the time than a
// trickle of requests would explain.
constexpr double kFarLessShare = 0.5, kWorkingShare = 0.2;

// Shares of wall time, and launches a second.
struct RankLoad {
  std::string name;
  double work = 0, launches = 0;
  double shared = 0, shared_launches = 0;  // In collectives, and in graphs that contain one.
  bool opaque = false;                     // It replays graphs whose contents are not known.
};

std::vector<RankLoad> MeasureRanks(const State& state, const metrics::Window& window) {
  std::vector<RankLoad> ranks;
  for (const GpuProcess& process : state.gpu_processes) {
    if (process.rank < 0 || !process.alive) continue;
    if (!process.Trusted()) return {};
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
          load.shared += share;
          load.shared_launches += launches;
        }
      }
    }
    ranks.push_back(std::move(load));
  }
  return ranks;
}

// The median of each figure over all ranks but one.
RankLoad OtherRanks(const std::vector<RankLoad>& ranks, const RankLoad& but) {
  RankLoad typical;
  for (const auto figure : {&RankLoad::work, &RankLoad::launches, &RankLoad::shared, &RankLoad::shared_launches}) {
    std::vector<double> values;
    for (const RankLoad& rank : ranks) {
      if (&rank != &but) values.push_back(rank.*figure);
    }
    typical.*figure = Median(values);
  }
  return typical;
}

bool InStep(double launches, double others) {
  return others > 0 && launches > kInStepShare * others && others > kInStepShare * launches;
}

// How far it lags, as a share of wall time, and the evidence. 0 where it does not.
std::pair<double, std::string> Lag(const RankLoad& rank, const RankLoad& others) {
  constexpr double kNoticeable = 0.1;
  if (InStep(rank.shared_launches, others.shared_launches) && others.shared - rank.shared > kNoticeable) {
    return {
        others.shared - rank.shared,
        fmt::format(
            "It spends {} of the time in collectives, or graphs that hold them, and the others {}: they wait for it.",
            FormatShare(rank.shared), FormatShare(others.shared))};
  }
  if (rank.shared_launches > 0 || others.shared_launches > 0 || !InStep(rank.launches, others.launches)) return {};
  const double slowdown = (rank.work / rank.launches) / (others.work / others.launches);
  // Unseen collectives would turn this comparison round, so it needs every launch to be a known kernel or graph.
  if (rank.opaque || slowdown < kNotableSlowdown || rank.work - others.work < kNoticeable) return {};
  return {rank.work - others.work,
          fmt::format("As many launches take its GPU {:.1f} times as long as the others'.", slowdown)};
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
      lagging = {"rank_lags",
                 Severity::kWarning,
                 rank.name + " lags behind the others",
                 evidence,
                 "Check its GPU for throttling and its process for a busy CPU or a distant NUMA node. With experts, "
                 "its load may be uneven.",
                 rank.name,
                 kHold};
    }
    if (others.work > kWorkingShare && rank.work < kFarLessShare * others.work &&
        rank.launches < kFarLessShare * others.launches) {
      out.push_back({"rank_idle", Severity::kWarning, rank.name + " lags behind the others, with far less work",
                     fmt::format("Its kernels take {} of the time, and the others' {}.", FormatShare(rank.work),
                                 FormatShare(others.work)),
                     "Under data parallelism, check how requests are routed. Otherwise the rank may hang.", rank.name,
                     2 * kHold});
    }
  }
  if (worst > 0) out.push_back(std::move(lagging));
}

}  // namespace stepscope::observer
