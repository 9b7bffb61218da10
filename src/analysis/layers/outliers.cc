#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/layers/samples.h"
#include "base/core/statistics.h"

namespace stepscope::layers {
namespace {

constexpr double kLeastRatio = 1.15;
// Four standard deviations, in median absolute deviations. MoE layers differ by their routing alone.
constexpr double kLeastDeviations = 4 * 1.4826;
constexpr std::size_t kFewestToCompare = 3;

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

void Blame(const Samples& samples, const Kind& kind, Outlier& outlier) {
  const timeline::Timeline& timeline = samples.timeline;
  struct Times {
    std::vector<Nanos> own, others;
    Row event = kNoRow;
  };
  std::map<Slot, Times> slots;
  for (const Sample* sample : samples.Typical()) {
    const std::vector<std::vector<Row>> events = samples.EventsOf(*sample);
    for (const int layer : kind.layers) {
      std::map<Row, int> launches;
      for (const Row event : events[layer]) {
        const Row kernel = timeline.work[event].kernel;
        if (samples.traits[kernel].collective) continue;
        Times& times = slots[{kernel, launches[kernel]++}];
        (layer == outlier.layer ? times.own : times.others).push_back(timeline.trace->gpu[event].duration);
        if (layer == outlier.layer) times.event = event;
      }
    }
  }
  Nanos largest = INT64_MIN;
  for (const auto& [slot, times] : slots) {
    const Nanos own = Median(times.own), usual = Median(times.others);
    if (times.event == kNoRow || own - usual <= largest) continue;
    largest = own - usual;
    outlier.kernel = samples.Describe(times.event, own);
    outlier.kernel_usual = usual;
    outlier.kernel_share = std::clamp(Share(largest, outlier.excess), 0.0, 1.0);
  }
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
    for (Outlier& layer : compared) {
      // The median of two passes is their mean, so one hiccup would do without the count.
      if (layer.ratio < bar || layer.slow_passes * 2 <= std::ssize(samples.all)) continue;
      Blame(samples, kind, layer);
      outliers.push_back(std::move(layer));
    }
  }
  std::stable_sort(outliers.begin(), outliers.end(), [](auto& a, auto& b) { return a.excess > b.excess; });
  return outliers;
}

}  // namespace stepscope::layers
