#include "diagnosis/results/repeats.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <utility>

#include "base/core/statistics.h"
#include "base/core/units.h"
#include "diagnosis/results/loads.h"
#include "diagnosis/results/metrics.h"

namespace stepscope::results {
namespace {

// Figures are clearly different if they differ by more than both their noise and this share of the smaller one.
constexpr double kClearDifference = 0.1;
// This share applies to one run against one other, where the noise is not known.
constexpr double kClearDifferenceOfTwoRuns = 0.2;
// This share applies if a file has only those two runs. Pooling them would give enough noise to hide a regression.
constexpr double kClearDifferenceOfSinglePair = 0.05;
// The median TTFT includes queueing, so it must differ by this many times as much.
constexpr double kWiderForTtft = 3;

using Runs = std::vector<Run>;
using Counts = std::map<std::string, std::int64_t>;  // The number of dropped runs for each reason.

std::string DifferenceOfConfigurations(const Run& a, const Run& b) {
  return a.tag != b.tag ? "a different tag" : DifferenceOfServers(a, b);
}

void DropReplacedConfigurations(Runs& runs, Counts& dropped) {
  std::vector<Runs> configurations;  // The most recent configuration comes first.
  std::vector<std::size_t> configuration_of(runs.size());
  for (std::size_t i = runs.size(); i-- > 0;) {
    const auto same = std::ranges::find_if(configurations, [&](const Runs& others) {
      const auto differs = [&](const Run& other) { return !DifferenceOfConfigurations(runs[i], other).empty(); };
      // A run whose server had died has no settings, so also compare with the first run that has them.
      const auto with_settings = std::ranges::find_if(others, [](const Run& other) { return !other.server.empty(); });
      return others[0].deployment == runs[i].deployment && !differs(others[0]) &&
             (with_settings == others.end() || !differs(*with_settings));
    });
    configuration_of[i] = static_cast<std::size_t>(same - configurations.begin());
    (same == configurations.end() ? configurations.emplace_back() : *same).push_back(runs[i]);
  }

  std::vector<std::string> reasons(configurations.size());
  for (std::size_t old = 0; old < configurations.size(); ++old) {
    for (std::size_t newer = 0; newer < old && reasons[old].empty(); ++newer) {
      for (const Run& run : configurations[old]) {
        for (const Run& later : configurations[newer]) {
          if (reasons[old].empty() && run.deployment == later.deployment && HaveSameLoad(run, later))
            reasons[old] = DifferenceOfConfigurations(run, later);
        }
      }
    }
  }
  Runs kept;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const std::string& reason = reasons[configuration_of[i]];
    if (reason.empty()) {
      kept.push_back(std::move(runs[i]));
    } else {
      ++dropped[reason];
    }
  }
  runs = std::move(kept);
}

bool HaveClearlyDifferentFigures(const Runs& earlier, const Runs& later, double share_without_noise) {
  return std::ranges::any_of(AllMetrics(), [&](const Metric& metric) {
    const bool of_prefill = metric.name == "median_ttft_ms";
    const std::vector<double> a = ValuesOf(earlier, metric), b = ValuesOf(later, metric);
    if (!(metric.is_steady() || of_prefill) || a.empty() || b.empty()) return false;
    const std::optional<double> noise = MarginOfDifference(a, b);
    const double share = (noise ? kClearDifference : share_without_noise) * (of_prefill ? kWiderForTtft : 1);
    return std::abs(Mean(a) - Mean(b)) > std::max(noise.value_or(0), share * std::min(Mean(a), Mean(b)));
  });
}

bool LostRequests(const Run& run) { return !Finished(run) || run.failed > 0; }

// Returns why the runs of one load before `first` are outdated by the rest, or nothing if they are not.
std::string ReasonToCut(const Runs& runs, Runs::const_iterator first) {
  const Run &previous = first[-1], &next = *first;
  const bool in_order = previous.file == next.file || previous.date != next.date;
  const bool named = !next.invocation.empty();
  const bool one_invocation = named ? previous.invocation == next.invocation : next.repeat > previous.repeat;
  if (!in_order || one_invocation) return "";
  const Runs earlier(runs.begin(), first), later(first, runs.end());
  Runs last_invocation = earlier;
  std::erase_if(last_invocation, [&](const Run& run) { return run.invocation != previous.invocation; });
  if (named && !std::ranges::all_of(last_invocation, Finished)) return "an invocation that did not finish";
  // Rows without an invocation id may be the repeats of one script, and a failure among those must not be hidden.
  if (!named && std::ranges::any_of(earlier, LostRequests)) return "";
  const bool is_single_pair = runs.size() == 2 && previous.file == next.file;
  const double share = is_single_pair ? kClearDifferenceOfSinglePair : kClearDifferenceOfTwoRuns;
  const bool differ =
      HaveClearlyDifferentFigures(last_invocation, later, share) || HaveClearlyDifferentFigures(earlier, later, share);
  return differ ? "an invocation with clearly different figures" : "";
}

// This leaves the runs grouped by load.
void DropOutdatedInvocations(Runs& runs, Counts& dropped) {
  std::map<std::string, std::string> outdated;  // The reason for each outdated invocation.
  std::vector<Load> loads = GroupByLoad(std::exchange(runs, {}));
  for (Load& load : loads) {
    // A cut makes the rest more uniform, which can reveal another cut, so the search restarts after each.
    for (auto first = load.runs.end() - 1; first != load.runs.begin();) {
      const std::string reason = ReasonToCut(load.runs, first);
      if (reason.empty()) {
        --first;
        continue;
      }
      for (auto run = load.runs.begin(); run != first; ++run) {
        if (!run->invocation.empty()) outdated.emplace(run->invocation, reason);
        ++dropped[reason];
      }
      load.runs.erase(load.runs.begin(), first);
      first = load.runs.end() - 1;
    }
  }
  for (Load& load : loads) {
    for (Run& run : load.runs) {
      const auto found = outdated.find(run.invocation);
      if (found == outdated.end()) {
        runs.push_back(std::move(run));
      } else {
        ++dropped[found->second];
      }
    }
  }
}

}  // namespace

std::string DifferenceOfServers(const Run& a, const Run& b) {
  const auto differ = [](const std::string& x, const std::string& y) { return !x.empty() && !y.empty() && x != y; };
  if (differ(a.model, b.model)) return "a different model";
  if (differ(a.engine, b.engine)) return "a different engine";
  if (a.server.empty() || b.server.empty() || a.server == b.server) return "";
  const auto [x, y] = std::ranges::mismatch(a.server, b.server);
  const bool first_in_a = y == b.server.end() || (x != a.server.end() && x->first < y->first);
  return fmt::format("different server settings ({})", first_in_a ? x->first : y->first);
}

void DropOutdatedRuns(std::vector<Run>& runs, const std::string& path, std::vector<std::string>& notes) {
  Counts dropped;
  DropReplacedConfigurations(runs, dropped);
  std::map<std::pair<std::string, std::int64_t>, std::size_t> order;
  for (const Run& run : runs) order.try_emplace({run.file, run.line}, order.size());
  DropOutdatedInvocations(runs, dropped);
  std::ranges::stable_sort(runs, {}, [&](const Run& run) { return order.at({run.file, run.line}); });
  for (const auto& [reason, count] : dropped)
    notes.push_back(fmt::format("Ignored {} in {}, from {}.", FormatCount(count, "earlier run"), path, reason));
}

}  // namespace stepscope::results
