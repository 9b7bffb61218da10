#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "analysis/layers/samples.h"
#include "base/core/statistics.h"

namespace stepscope::layers {
namespace {

constexpr double kLeastRatio = 1.15;
// Four standard deviations, in median absolute deviations. MoE layers differ by their routing alone.
constexpr double kLeastDeviations = 4 * 1.4826;
constexpr std::size_t kFewestToCompare = 3;
// The median of two passes is their mean, so one hiccup would do if a layer need not be slow in most of them.
constexpr double kLeastSlowPassShare = 0.5;

// Each layer is set against its kind within one pass, so that steps of different sizes can be pooled.
std::vector<Outlier> Compared(const Samples& samples, const Kind& kind) {
  std::vector<Nanos> usual, times(kind.layers.size());
  for (const Sample& sample : samples.all) {
    for (std::size_t i = 0; i < times.size(); ++i) times[i] = sample.layers[kind.layers[i]].compute;
    usual.push_back(Median(times));
  }
  std::vector<Outlier> compared;
  std::vector<double> ratios(usual.size());
  std::vector<Nanos> excesses(usual.size());
  for (const int layer : kind.layers) {
    int slow = 0;
    for (std::size_t i = 0; i < usual.size(); ++i) {
      const Nanos time = samples.all[i].layers[layer].compute;
      ratios[i] = Share(time, usual[i]);
      excesses[i] = time - usual[i];
      if (ratios[i] >= kLeastRatio) ++slow;
    }
    compared.push_back({layer, Median(ratios), Median(excesses), slow});
  }
  return compared;
}

// A kernel, and which of its launches in a layer.
using Slot = std::pair<Row, int>;
struct SlotTimes {
  std::vector<Nanos> durations;  // Ascending.
  Row event = kNoRow;            // One of its launches.
};
using Slots = std::map<Slot, SlotTimes>;

// Over the typical samples, without collectives.
Slots SlotsOf(const Samples& samples, const std::vector<int>& layers) {
  Slots slots;
  for (const LayerEvents& events : samples.typical) {
    for (const int layer : layers) {
      std::map<Row, int> launches;
      for (const Row event : events[layer]) {
        const Row kernel = samples.timeline.work[event].kernel;
        if (samples.traits[kernel].collective) continue;
        SlotTimes& times = slots[{kernel, launches[kernel]++}];
        times.durations.push_back(samples.timeline.OwnTime(event));
        times.event = event;
      }
    }
  }
  for (auto& [slot, times] : slots) std::ranges::sort(times.durations);
  return slots;
}

// The median of what is left of `all` without its part `own`; 0 where nothing is. Both ascend. It takes time only for
// `own`, since a long pass has many slow layers and each is set against all.
Nanos MedianWithout(const std::vector<Nanos>& all, const std::vector<Nanos>& own) {
  const auto left_at = [&](std::size_t place) {
    for (const Nanos value : own) place += value <= all[place] ? 1 : 0;
    return all[place];
  };
  const std::size_t left = all.size() - own.size();
  return left == 0 ? 0 : Median<Nanos>({left_at((left - 1) / 2), left_at(left / 2)});
}

void FindSlowestKernel(const Samples& samples, const Slots& of_kind, Outlier& outlier) {
  Nanos largest = INT64_MIN;
  for (const auto& [slot, times] : SlotsOf(samples, {outlier.layer})) {
    const Nanos own = Median(times.durations), usual = MedianWithout(of_kind.at(slot).durations, times.durations);
    ++outlier.launches;
    if (own > Scaled(usual, kLeastRatio)) outlier.slower.push_back(samples.Describe(times.event, own - usual));
    if (own - usual <= largest) continue;
    largest = own - usual;
    outlier.kernel = samples.Describe(times.event, own);
    outlier.kernel_usual = usual;
    outlier.kernel_share = std::clamp(Share(largest, outlier.excess), 0.0, 1.0);
  }
  std::ranges::stable_sort(outlier.slower, std::greater(), &Kernel::time);
}

}  // namespace

std::vector<Outlier> FindOutliers(const Samples& samples, const std::vector<Kind>& kinds) {
  std::vector<Outlier> outliers;
  for (const Kind& kind : kinds) {
    if (kind.layers.size() < kFewestToCompare) continue;
    std::vector<Outlier> compared = Compared(samples, kind);
    std::vector<double> deviations;
    deviations.reserve(compared.size());
    for (const Outlier& layer : compared) deviations.push_back(std::abs(layer.ratio - 1));
    const double bar = std::max(kLeastRatio, 1 + kLeastDeviations * Median(deviations));
    std::erase_if(compared, [&](const Outlier& layer) {
      return layer.ratio < bar || Share(layer.slow_passes, std::ssize(samples.all)) <= kLeastSlowPassShare;
    });
    if (compared.empty()) continue;
    const Slots slots = SlotsOf(samples, kind.layers);
    for (Outlier& layer : compared) {
      FindSlowestKernel(samples, slots, layer);
      outliers.push_back(std::move(layer));
    }
  }
  std::stable_sort(outliers.begin(), outliers.end(), [](auto& a, auto& b) { return a.excess > b.excess; });
  return outliers;
}

}  // namespace stepscope::layers
