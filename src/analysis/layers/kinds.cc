#include <algorithm>
#include <cmath>
#include <compare>
#include <map>
#include <set>

#include "analysis/layers/samples.h"
#include "base/core/statistics.h"

namespace stepscope::layers {
namespace {

// Layers with equal signatures are of one kind. Norms, copies and the choice of GEMM kernel are left out, because they
// differ in the first layer, or are the reason why a layer is slow.
struct Signature {
  std::string_view type;
  std::set<Row> mixers;
  bool experts = false, feed_forward = false;

  auto operator<=>(const Signature&) const = default;
};

std::vector<Signature> Signatures(const Samples& samples) {
  const LayerEvents& events = samples.typical.front();
  std::vector<Signature> signatures(events.size());
  std::map<Row, int> layers_with;
  for (std::size_t layer = 0; layer < events.size(); ++layer) {
    Signature& signature = signatures[layer];
    signature.type = samples.main_pass->layers[layer].type;
    for (const Row event : events[layer]) {
      const Row kernel = samples.timeline.work[event].kernel;
      if (samples.traits[kernel].mixer && signature.mixers.insert(kernel).second) ++layers_with[kernel];
      signature.experts |= samples.traits[kernel].experts;
      signature.feed_forward |= samples.traits[kernel].feed_forward;
    }
  }
  // One layer often prepares the attention metadata for all, so a kernel that only it runs does not make a new kind.
  const auto in_one_layer = [&](Row kernel) { return layers_with[kernel] == 1; };
  for (Signature& signature : signatures) {
    if (!std::ranges::all_of(signature.mixers, in_one_layer)) std::erase_if(signature.mixers, in_one_layer);
  }
  return signatures;
}

std::string NameOfKind(const Signature& signature, const timeline::Timeline& timeline) {
  std::string mixer;
  for (const Row kernel : signature.mixers) {
    if (timeline.kernels[kernel].category == catalog::Category::kLinearAttention) {
      mixer = "linear attention";
    } else if (mixer.empty()) {
      mixer = "attention";
    }
  }
  if (!signature.feed_forward) return mixer.empty() ? "layer" : mixer;
  return mixer + (mixer.empty() ? "" : " + ") + (signature.experts ? "MoE" : "MLP");
}

Nanos MedianAt(const std::vector<Nanos>& times, const std::vector<int>& layers) {
  std::vector<Nanos> chosen;
  chosen.reserve(layers.size());
  for (const int layer : layers) chosen.push_back(times[layer]);
  return Median(chosen);
}

// Sliding-window and full attention can run the same kernels. They differ only in that every n-th layer's mixer takes a
// different time from the rest. Tries each period and phase, and returns the layers of the best fit, if any.
std::vector<int> PeriodicLayers(const std::vector<int>& layers, const std::vector<Nanos>& mixer_times) {
  constexpr int kMaxPeriod = 8;
  constexpr double kMinContrast = 1.2;
  constexpr std::size_t kMinLayersOfKind = 3;
  constexpr std::size_t kLayersPerMisfit = 10;  // A slow layer or two must not hide the period.
  std::vector<int> best;
  std::size_t min_misfits = layers.size() / kLayersPerMisfit + 1;
  for (int period = 2; period <= kMaxPeriod; ++period) {
    for (int phase = 0; phase < period; ++phase) {
      std::vector<int> in, out;
      for (const int layer : layers) (layer % period == phase ? in : out).push_back(layer);
      if (in.size() < kMinLayersOfKind || out.size() < kMinLayersOfKind) continue;
      const auto inside = static_cast<double>(MedianAt(mixer_times, in));
      const auto outside = static_cast<double>(MedianAt(mixer_times, out));
      if (std::max(inside, outside) <= kMinContrast * std::min(inside, outside)) continue;
      const double middle = std::sqrt(inside * outside);
      const auto misfits = static_cast<std::size_t>(std::count_if(layers.begin(), layers.end(), [&](int layer) {
        return (static_cast<double>(mixer_times[layer]) > middle) != ((layer % period == phase) == (inside > outside));
      }));
      if (misfits >= min_misfits) continue;
      min_misfits = misfits;
      best = in;
    }
  }
  return best;
}

void SplitByPeriod(std::vector<Kind>& kinds, const std::vector<Nanos>& mixer_times) {
  for (std::size_t i = kinds.size(); i-- > 0;) {
    Kind other{kinds[i].name, PeriodicLayers(kinds[i].layers, mixer_times)};
    if (other.layers.empty()) continue;
    std::erase_if(kinds[i].layers, [&](int layer) { return std::ranges::binary_search(other.layers, layer); });
    kinds.push_back(std::move(other));
  }
  std::sort(kinds.begin(), kinds.end(), [](const Kind& a, const Kind& b) { return a.layers[0] < b.layers[0]; });
}

void MakeNamesDistinct(std::vector<Kind>& kinds, const std::vector<Nanos>& mixer_times) {
  std::map<std::string, std::vector<Kind*>> by_name;
  for (Kind& kind : kinds) by_name[kind.name].push_back(&kind);
  for (const auto& [name, same] : by_name) {
    if (same.size() == 2 && name.starts_with("attention")) {
      const bool first = MedianAt(mixer_times, same[0]->layers) > MedianAt(mixer_times, same[1]->layers);
      same[first ? 0 : 1]->name = "longer " + name;
      same[first ? 1 : 0]->name = "shorter " + name;
    } else if (same.size() > 1) {
      for (std::size_t i = 0; i < same.size(); ++i) same[i]->name += " (" + std::to_string(i + 1) + ")";
    }
  }
}

// Returns the kernel sequence that most layers of the kind run, with each launch's median time in those layers.
std::vector<Kernel> TypicalKernels(const Samples& samples, const Kind& kind) {
  const std::vector<LayerEvents>& runs = samples.typical;
  std::map<std::vector<Row>, std::vector<int>> by_sequence;
  const std::vector<int>* most_common = nullptr;
  for (const int layer : kind.layers) {
    std::vector<Row> kernels;
    for (const Row event : runs.front()[layer]) kernels.push_back(samples.timeline.work[event].kernel);
    std::vector<int>& same = by_sequence[kernels];
    same.push_back(layer);
    if (most_common == nullptr || same.size() >= most_common->size()) most_common = &same;
  }
  std::vector<Kernel> kernels;
  if (most_common == nullptr) return kernels;
  const std::vector<Row>& example = runs.front()[most_common->front()];
  for (std::size_t i = 0; i < example.size(); ++i) {
    std::vector<Nanos> times;
    for (const LayerEvents& run : runs) {
      for (const int layer : *most_common) times.push_back(samples.timeline.OwnTime(run[layer][i]));
    }
    kernels.push_back(samples.Describe(example[i], Median(times)));
  }
  return kernels;
}

}  // namespace

void SortIntoKinds(const Samples& samples, StageLayers& stage) {
  std::map<Signature, std::size_t> numbers;
  int layer = 0;
  for (const Signature& signature : Signatures(samples)) {
    const auto [entry, fresh] = numbers.try_emplace(signature, numbers.size());
    if (fresh) stage.kinds.push_back({NameOfKind(signature, samples.timeline)});
    stage.kinds[entry->second].layers.push_back(layer++);
  }
  const std::vector<Nanos> mixer_times = samples.Medians(&LayerTimes::mixer);
  SplitByPeriod(stage.kinds, mixer_times);
  MakeNamesDistinct(stage.kinds, mixer_times);

  const std::vector<Nanos> times = samples.Medians(&LayerTimes::time);
  for (std::size_t i = 0; i < stage.kinds.size(); ++i) {
    Kind& kind = stage.kinds[i];
    kind.time = MedianAt(times, kind.layers);
    kind.kernels = TypicalKernels(samples, kind);
    for (const int member : kind.layers) stage.layers[member].kind = static_cast<int>(i);
  }
}

}  // namespace stepscope::layers
