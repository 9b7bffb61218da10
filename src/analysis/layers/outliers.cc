#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "analysis/layers/samples.h"
#include "base/core/statistics.h"

namespace stepscope::layers {
namespace {

constexpr double kMinRatio = 1.15;
// This is four standard deviations, in median absolute deviations. Routing alone makes MoE layers differ.
constexpr double kMinDeviations = 4 * 1.4826;
constexpr std::size_t kMinLayersToCompare = 3;
// A layer must be slow in most passes. The median of two passes is their mean, so one slow pass could raise it enough.
constexpr double kMinSlowPassShare = 0.5;

// Compares each layer with its kind within each pass, so that steps of different sizes can be pooled.
std::vector<Outlier> CompareWithKind(const Samples& samples, const Kind& kind) {
  std::vector<Nanos> typical, times(kind.layers.size());
  for (const Sample& sample : samples.all) {
    for (std::size_t i = 0; i < times.size(); ++i) times[i] = sample.layers[kind.layers[i]].compute;
    typical.push_back(Median(times));
  }
  std::vector<Outlier> compared;
  std::vector<double> ratios(typical.size());
  std::vector<Nanos> excesses(typical.size());
  for (const int layer : kind.layers) {
    int slow = 0;
    for (std::size_t i = 0; i < typical.size(); ++i) {
      const Nanos time = samples.all[i].layers[layer].compute;
      ratios[i] = Share(time, typical[i]);
      excesses[i] = time - typical[i];
      if (ratios[i] >= kMinRatio) ++slow;
    }
    compared.push_back({layer, Median(ratios), Median(excesses), slow});
  }
  return compared;
}

// A slot is a kernel and the ordinal of its launch within a layer.
using Slot = std::pair<Row, int>;
struct SlotTimes {
  std::vector<Nanos> durations;  // Ascending.
  Row event = kNoRow;            // One of its launches.
};
using Slots = std::map<Slot, SlotTimes>;

// Collects the slots of the typical samples, without collectives.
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

// Returns the median of `all` without its subset `own`, or 0 if nothing is left. Both must be sorted. The cost depends
// only on `own`, which matters because a long pass can have many slow layers.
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
    const Nanos own = Median(times.durations), typical = MedianWithout(of_kind.at(slot).durations, times.durations);
    ++outlier.launches;
    if (own > Scaled(typical, kMinRatio)) outlier.slower.push_back(samples.Describe(times.event, own - typical));
    if (own - typical <= largest) continue;
    largest = own - typical;
    outlier.kernel = samples.Describe(times.event, own);
    outlier.kernel_typical = typical;
    outlier.kernel_share = std::clamp(Share(largest, outlier.excess), 0.0, 1.0);
  }
  std::ranges::stable_sort(outlier.slower, std::greater(), &Kernel::time);
}

}  // namespace

std::vector<Outlier> FindOutliers(const Samples& samples, const std::vector<Kind>& kinds) {
  std::vector<Outlier> outliers;
  for (const Kind& kind : kinds) {
    if (kind.layers.size() < kMinLayersToCompare) continue;
    std::vector<Outlier> compared = CompareWithKind(samples, kind);
    std::vector<double> deviations;
    deviations.reserve(compared.size());
    for (const Outlier& layer : compared) deviations.push_back(std::abs(layer.ratio - 1));
    const double threshold = std::max(kMinRatio, 1 + kMinDeviations * Median(deviations));
    std::erase_if(compared, [&](const Outlier& layer) {
      return layer.ratio < threshold || Share(layer.slow_passes, std::ssize(samples.all)) <= kMinSlowPassShare;
    });
    if (compared.empty()) continue;
    const Slots slots = SlotsOf(samples, kind.layers);
    for (Outlier& layer : compared) {
      FindSlowestKernel(samples, slots, layer);
      outliers.push_back(std::move(layer));
    }
  }
  std::ranges::stable_sort(outliers, std::greater(), &Outlier::excess);
  return outliers;
}

}  // namespace stepscope::layers
