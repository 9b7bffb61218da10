#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "trace/passes/passes.h"
#include "trace/timeline/phases.h"

// Makes steps from the forward passes that src/trace/passes finds in the sequence of all launches.
//
// The passes alone decide how many steps there are, with three refinements. A pass with far fewer layers than the
// model's is a draft model's, and joins the next step. A shorter pass at either end was cut by the recording, and is in
// no step. Passes that yield no result are micro-batches, and join the next pass. Kernel names only place the boundary
// among the few launches between two passes.
namespace stepscope::timeline {
namespace {

// A pass with at most half of the model's layers belongs to a draft model.
constexpr std::size_t kMinTargetToDraftLayers = 2;
// If the passes hold less than this share of the launches, the recording is mostly of something else.
constexpr double kMinShareInPasses = 0.3;

class PassJoiner {
 public:
  PassJoiner(Timeline& timeline, const catalog::Catalog& catalog, const std::vector<Nanos>& times)
      : timeline_(timeline), times_(times), traits_(TraitsOfKernels(timeline, catalog)) {
    for (Row row = 0; row < times.size(); ++row) {
      if (times[row] != kBeforeRecording) order_.push_back(row);
    }
    std::ranges::stable_sort(order_, {}, [&](Row row) { return times[row]; });
  }

  std::vector<HostStep> FindSteps() {
    const std::vector<FoundPass> all = FindPasses();
    if (all.empty()) return Reject("The sequence of kernels has no run of similar layers.");
    std::int64_t covered = 0;
    for (const FoundPass& pass : all) covered += pass.end - pass.begin;
    if (const double share = Share(covered, std::ssize(order_)); share < kMinShareInPasses)
      return Reject(fmt::format("Only {} of the launches are in forward passes.", FormatShare(share)));
    if (all.size() == 1 && !HasOutput({all[0].end, Size()}))
      return Reject("The only forward pass has no output after its last layer, so the recording may have cut it.");

    const std::size_t layers = MainLayerCount(all);
    std::vector<HostStep> steps = JoinPasses(all, layers);
    timeline_.decisions.push_back(
        {"steps", "", FormatCount(std::ssize(steps), "step"),
         fmt::format("The sequence of kernels has {}, and the model has {}. Each pass is a step, except that drafts "
                     "and micro-batches join the next pass, and passes that the recording cut are left out.",
                     FormatCount(std::ssize(all), "forward pass"),
                     FormatCount(static_cast<std::int64_t>(layers), "layer"))});
    return steps;
  }

 private:
  // The positions in `order_` from a pass's first layer to its last.
  struct FoundPass : passes::Range {
    std::size_t layers = 0;
  };

  Row Size() const { return static_cast<Row>(order_.size()); }
  Nanos TimeAt(Row at) const { return times_[order_[at]]; }
  const passes::KernelTraits& At(Row at) const { return traits_[timeline_.work[order_[at]].kernel]; }
  bool CopiesToHost(Row at) const { return timeline_.KernelOf(order_[at]).name.starts_with("Memcpy DtoH"); }

  // These two return the position of the first match or the range's end, and the position after the last match or the
  // range's beginning.
  static Row First(passes::Range range, auto matches) {
    while (range.begin < range.end && !matches(range.begin)) ++range.begin;
    return std::min(range.begin, range.end);
  }
  static Row AfterLast(passes::Range range, auto matches) {
    while (range.end > range.begin && !matches(range.end - 1)) --range.end;
    return std::max(range.begin, range.end);
  }

  bool HasOutput(passes::Range range) const {
    return First(range, [&](Row at) { return At(at).matmul || At(at).sampling || CopiesToHost(at); }) < range.end;
  }

  std::vector<HostStep> Reject(std::string reason) {
    timeline_.decisions.push_back({"steps", "", "not from forward passes", std::move(reason)});
    return {};
  }

  std::vector<FoundPass> FindPasses() const {
    std::vector<Row> launches(order_.size());
    std::ranges::transform(order_, launches.begin(), [&](Row row) { return timeline_.work[row].kernel; });
    std::vector<FoundPass> found;
    for (const passes::Pass& pass : passes::PassesBySequence(launches, traits_)) {
      FoundPass own{{kNoRow, 0}, pass.layers.size()};
      for (const passes::Layer& layer : pass.layers) {
        if (layer.positions.empty()) continue;
        own.begin = std::min(own.begin, layer.positions.front());
        own.end = std::max(own.end, layer.positions.back() + 1);
      }
      if (own.begin < own.end) found.push_back(own);
    }
    std::ranges::stable_sort(found, {}, &FoundPass::begin);
    return found;
  }

  // Returns the layer count of the passes that take the most time.
  std::size_t MainLayerCount(const std::vector<FoundPass>& all) const {
    std::map<std::size_t, Nanos> times;
    for (const FoundPass& pass : all) {
      Nanos& time = times[pass.layers];
      for (Row at = pass.begin; at < pass.end; ++at) time += timeline_.OwnTime(order_[at]);
    }
    return std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; })->first;
  }

  // Returns where the next step begins among the launches between two passes. They are the earlier step's output
  // projection, sampling and copy to the host, followed by the later step's preparation and token lookup.
  Row Boundary(passes::Range between) const {
    if (between.begin >= between.end) return between.begin;
    const Row sampled = AfterLast(between, [&](Row at) { return At(at).sampling; });
    const Row head = First(between, [&](Row at) { return At(at).matmul; });
    const Row from = sampled > between.begin || head == between.end ? sampled : head + 1;
    const Row lookup = First({from, between.end}, [&](Row at) { return At(at).embedding; });
    if (const Row copied = AfterLast({from, lookup}, [&](Row at) { return CopiesToHost(at); }); copied > from)
      return copied;
    if (lookup < between.end) return lookup;
    if (sampled > between.begin) return sampled;
    const auto pause = [&](Row at) { return TimeAt(at) - TimeAt(at - 1); };
    Row longest = from;
    for (Row at = from; at <= between.end; ++at) {
      if (pause(at) > pause(longest)) longest = at;
    }
    return longest;
  }

  std::vector<HostStep> JoinPasses(const std::vector<FoundPass>& all, std::size_t layers) const {
    const auto after = [&](std::size_t i) {
      return passes::Range{all[i].end, i + 1 < all.size() ? all[i + 1].begin : Size()};
    };
    const auto reads_back = [&](std::size_t i) {
      return First(after(i), [&](Row at) { return CopiesToHost(at); }) < after(i).end;
    };
    const auto samples = [&](std::size_t i) {
      return First(after(i), [&](Row at) { return At(at).sampling; }) < after(i).end;
    };
    // A pass without a result is known to be a micro-batch only in a program that reads its results between passes.
    bool reads_results = false;
    for (std::size_t i = 0; i + 1 < all.size(); ++i) reads_results = reads_results || reads_back(i);

    std::vector<HostStep> steps;
    Row begin = 0;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const bool last = i + 1 == all.size();
      const bool drafts = all[i].layers * kMinTargetToDraftLayers <= layers;
      const bool cut = (i == 0 || last) && all[i].layers < layers;
      const bool continues =
          !last && (after(i).begin > after(i).end || (reads_results && !reads_back(i) && !samples(i)));
      if (!cut && (drafts || continues)) continue;
      const Row end = last ? Size() : Boundary(after(i));
      if (!cut && begin < end && (steps.empty() || TimeAt(begin) > steps.back().start))
        steps.push_back({TimeAt(begin), TimeAt(begin), TimeAt(end - 1)});
      else if (!cut && begin < end)
        steps.back().end = TimeAt(end - 1);  // One graph launch holds both passes.
      begin = end;
    }
    return steps;
  }

  Timeline& timeline_;
  const std::vector<Nanos>& times_;
  std::vector<passes::KernelTraits> traits_;
  std::vector<Row> order_;  // GPU events in order of launch.
};

}  // namespace

std::vector<HostStep> StepsFromPasses(Timeline& timeline, const catalog::Catalog& catalog,
                                      const std::vector<Nanos>& launch_times) {
  return PassJoiner(timeline, catalog, launch_times).FindSteps();
}

}  // namespace stepscope::timeline
