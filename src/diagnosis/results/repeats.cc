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

// Figures are plainly different if they differ by more than their noise and by this share of the smaller.
constexpr double kPlainDifference = 0.1;
// The same share for one run against one other, where the noise is not known.
constexpr double kPlainDifferenceOfTwoRuns = 0.2;
// The same where a file has only those two. Pooling them would give so wide a noise that it hid a regression.
constexpr double kPlainDifferenceOfALonePair = 0.05;
// The median TTFT holds time in queues, and so must differ this many times as much.
constexpr double kWiderForTtft = 3;

using Runs = std::vector<Run>;
using Counts = std::map<std::string, std::int64_t>;  // Of the runs that were dropped, by the reason.

std::string DifferenceOfConfigurations(const Run& a, const Run& b) {
  return a.tag != b.tag ? "another tag" : DifferenceOfServers(a, b);
}

void DropReplacedConfigurations(Runs& runs, Counts& dropped) {
  std::vector<Runs> configurations;  // The one that ran last comes first.
  std::vector<std::size_t> configuration_of(runs.size());
  for (std::size_t i = runs.size(); i-- > 0;) {
    const auto same = std::ranges::find_if(configurations, [&](const Runs& others) {
      const auto differs = [&](const Run& other) { return !DifferenceOfConfigurations(runs[i], other).empty(); };
      // A run whose server had died knows no settings, so the first that does also has a say.
      const auto informed = std::ranges::find_if(others, [](const Run& other) { return !other.server.empty(); });
      return others[0].deployment == runs[i].deployment && !differs(others[0]) &&
             (informed == others.end() || !differs(*informed));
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

bool HavePlainlyDifferentFigures(const Runs& earlier, const Runs& later, double share_without_noise) {
  return std::ranges::any_of(AllMetrics(), [&](const Metric& metric) {
    const bool of_prefill = metric.name == "median_ttft_ms";
    const std::vector<double> a = ValuesOf(earlier, metric.of), b = ValuesOf(later, metric.of);
    if (!(metric.is_steady() || of_prefill) || a.empty() || b.empty()) return false;
    const std::optional<double> noise = MarginOfDifference(a, b);
    const double share = (noise ? kPlainDifference : share_without_noise) * (of_prefill ? kWiderForTtft : 1);
    return std::abs(Mean(a) - Mean(b)) > std::max(noise.value_or(0), share * std::min(Mean(a), Mean(b)));
  });
}

bool LostRequests(const Run& run) { return !Finished(run) || run.failed > 0; }

// Why the runs of one load before `first` are outdated by those from `first` on. Empty if they are not.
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
  // Rows that name no invocation may be the repeats of one script, and a failure among those must not be hidden.
  if (!named && std::ranges::any_of(earlier, LostRequests)) return "";
  const bool is_lone_pair = runs.size() == 2 && previous.file == next.file;
  const double share = is_lone_pair ? kPlainDifferenceOfALonePair : kPlainDifferenceOfTwoRuns;
  return HavePlainlyDifferentFigures(last_invocation, later, share) ||
                 HavePlainlyDifferentFigures(earlier, later, share)
             ? "an invocation with plainly different figures"
             : "";
}

// Leaves the runs sorted by load.
void DropOutdatedInvocations(Runs& runs, Counts& dropped) {
  std::map<std::string, std::string> outdated;  // The reason, by invocation.
  std::vector<Load> loads = SortIntoLoads(std::exchange(runs, {}));
  for (Load& load : loads) {
    // A cut makes the rest more uniform, which can reveal another, so the search starts again after each.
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
  if (differ(a.model, b.model)) return "another model";
  if (differ(a.engine, b.engine)) return "another engine";
  if (a.server.empty() || b.server.empty() || a.server == b.server) return "";
  const auto [x, y] = std::ranges::mismatch(a.server, b.server);
  const bool first_in_a = y == b.server.end() || (x != a.server.end() && x->first < y->first);
  return fmt::format("other server settings ({})", first_in_a ? x->first : y->first);
}

void DropOutdatedRuns(std::vector<Run>& runs, const std::string& path, std::vector<std::string>& notes) {
  Counts dropped;
  DropReplacedConfigurations(runs, dropped);
  std::map<std::pair<std::string, std::int64_t>, std::size_t> order;
  for (const Run& run : runs) order.try_emplace({run.file, run.line}, order.size());
  DropOutdatedInvocations(runs, dropped);
  std::stable_sort(runs.begin(), runs.end(), [&](const Run& a, const Run& b) {
    return order.at({a.file, a.line}) < order.at({b.file, b.line});
  });
  for (const auto& [reason, count] : dropped) {
    notes.push_back(fmt::format("Left out of {}: {} of {}.", path, FormatCount(count, "earlier run"), reason));
  }
}

}  // namespace stepscope::results
