#include "analysis/layers/layers.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "analysis/layers/samples.h"
#include "knowledge/engines/advice.h"
#include "trace/model/intervals.h"
#include "trace/timeline/reference.h"

namespace stepscope::layers {
namespace {

using timeline::Stage;
using timeline::Timeline;

// Module frames give the layers unless they cover less than this share of the launches that the sequence covers.
constexpr double kMinModuleCoverage = 0.75;

Nanos ComputeTime(const Sample& sample) {
  Nanos total = 0;
  for (const LayerTimes& layer : sample.layers) total += layer.compute;
  return total;
}

// Cuts steps into passes and times their layers. Samples point into it, so it must outlive them.
class Sampler {
 public:
  explicit Sampler(const Timeline& timeline) : timeline_(timeline), traits_(timeline.traits) {
    const timeline::CallTree& tree = timeline.tree;
    for (Row row = 0; row < tree.size(); ++row) {
      modules_.push_back(tree[row].kind == timeline::FrameKind::kModule ? row : ModuleOf(tree[row].parent));
    }
  }

  // Returns the passes of the model that takes most of the step, which leaves out those of a draft model.
  std::vector<Sample> SamplesOf(const timeline::Step& step) {
    const std::vector<Row> order = timeline::InLaunchOrder(timeline_, step);
    std::vector<Sample> samples;
    std::size_t count = 0;
    Nanos longest = -1;
    for (const Pass& pass : PassesOf(step, order)) {
      Sample& sample = samples.emplace_back(Sample{&step, &pass});
      sample.layers.reserve(pass.layers.size());
      for (const passes::Layer& layer : pass.layers) sample.layers.push_back(TimeLayer(layer, order));
      if (ComputeTime(sample) <= longest) continue;
      longest = ComputeTime(sample);
      count = pass.layers.size();
    }
    std::erase_if(samples, [&](const Sample& sample) { return sample.layers.size() != count; });
    return samples;
  }

 private:
  Row ModuleOf(Row stack) const { return stack == kNoRow ? kNoRow : modules_[stack]; }

  const std::vector<Pass>& PassesOf(const timeline::Step& step, const std::vector<Row>& order) {
    std::vector<Launch> launches(order.size());
    std::ranges::transform(order, launches.begin(), [&](Row row) {
      return Launch{timeline_.work[row].kernel, ModuleOf(timeline_.work[row].stack)};
    });
    const auto [entry, fresh] = passes_.try_emplace(std::move(launches));
    if (!fresh) return entry->second;
    // Modules may be known for only a part of the step, such as a draft model that runs outside the graph.
    std::vector<Pass> by_modules = PassesByModules(entry->first, traits_, timeline_.tree);
    const std::vector<Pass>& by_sequence = timeline_.structures[&step - timeline_.steps.data()]->passes;
    if (CountLaunches(by_modules) >= kMinModuleCoverage * CountLaunches(by_sequence)) {
      entry->second = std::move(by_modules);
    } else {
      entry->second = by_sequence;
    }
    return entry->second;
  }

  static double CountLaunches(const std::vector<Pass>& passes) {
    std::size_t launches = 0;
    for (const Pass& pass : passes) {
      for (const passes::Layer& layer : pass.layers) launches += layer.positions.size();
    }
    return static_cast<double>(launches);
  }

  LayerTimes TimeLayer(const passes::Layer& layer, const std::vector<Row>& order) {
    rows_.clear();
    for (const Row position : layer.positions) rows_.push_back(order[position]);
    if (!std::is_sorted(rows_.begin(), rows_.end())) std::sort(rows_.begin(), rows_.end());
    model::Coverage time, compute;
    Nanos mixer = 0;
    for (const Row row : rows_) {
      const model::GpuEvent& event = timeline_.trace->gpu[row];
      const KernelTraits& kernel = traits_[timeline_.work[row].kernel];
      const Nanos own = timeline_.OwnTime(row);
      time.Add(event.end() - own, event.end());
      if (kernel.mixer) mixer += own;
      if (!kernel.collective) compute.Add(event.end() - own, event.end());
    }
    return {time.total(), compute.total(), mixer};
  }

  const Timeline& timeline_;
  const std::vector<KernelTraits>& traits_;
  std::vector<Row> modules_;  // For each node of the call tree.
  std::unordered_map<std::vector<Launch>, std::vector<Pass>, passes::HashBytes> passes_;
  std::vector<Row> rows_;
};

// Returns the layer count that accounts for most time. Steps that the recording cuts short have fewer layers.
std::size_t MainCount(const std::map<std::size_t, Nanos>& time_by_count) {
  const auto time_then_count = [](const auto& entry) { return std::pair(entry.second, entry.first); };
  return std::ranges::max_element(time_by_count, {}, time_then_count)->first;
}

// Returns each stage's samples that have the stage's main layer count. `trace_times` gets the time of every count.
std::map<Stage, std::vector<Sample>> SampleStages(const Timeline& timeline, Sampler& sampler,
                                                  std::map<std::size_t, Nanos>& trace_times) {
  std::map<Stage, std::vector<Sample>> by_stage;
  for (const timeline::Step& step : timeline.steps) {
    for (Sample& sample : sampler.SamplesOf(step)) by_stage[step.load.stage].push_back(std::move(sample));
  }
  for (auto& [stage, samples] : by_stage) {
    std::map<std::size_t, Nanos> times;
    for (const Sample& sample : samples) times[sample.layers.size()] += ComputeTime(sample);
    for (const auto& [count, time] : times) trace_times[count] += time;
    std::erase_if(samples, [count = MainCount(times)](const Sample& sample) { return sample.layers.size() != count; });
  }
  return by_stage;
}

StageLayers Summarise(Stage which, const Samples& samples) {
  StageLayers stage{which, samples.main_pass->method, static_cast<int>(samples.all.size())};
  const std::vector<Nanos> times = samples.Medians(&LayerTimes::time);
  const std::vector<Nanos> computes = samples.Medians(&LayerTimes::compute);
  for (std::size_t layer = 0; layer < times.size(); ++layer) {
    stage.layers.push_back({0, times[layer], computes[layer]});
    stage.pass_time += times[layer];
  }
  SortIntoKinds(samples, stage);
  stage.outliers = FindOutliers(samples, stage.kinds);
  return stage;
}

}  // namespace

Result FindLayers(const Timeline& timeline) {
  if (timeline.work.empty()) return {.reason = "The trace has no GPU events. " + timeline.profiler().gpu};
  Sampler sampler(timeline);
  std::map<std::size_t, Nanos> trace_times;
  std::map<Stage, std::vector<Sample>> by_stage = SampleStages(timeline, sampler, trace_times);
  Result result;
  if (by_stage.empty()) {
    result.reason = "No sequence of norm, attention and GEMM kernels repeats within a step.";
    if (!timeline.trace->has_stacks() && timeline.profiler().stacks.empty()) {
      const bool advised = timeline.engine != nullptr && !timeline.engine->advice.stacks.empty();
      result.reason += " If the model has layers, module frames would show them: " +
                       (advised ? timeline.engine->advice.stacks : "profile with with_stack=True") + ".";
    }
    return result;
  }
  result.count = static_cast<int>(MainCount(trace_times));
  for (auto& [stage, samples] : by_stage) result.stages.push_back(Summarise(stage, {timeline, std::move(samples)}));
  const bool confirmed = std::ranges::any_of(result.stages, [&](const StageLayers& stage) {
    return std::ssize(stage.layers) == result.count && stage.passes > 1;
  });
  if (!confirmed && (timeline.trace->partial || !timeline.lost_launches.empty())) {
    result.reason = "The file lacks some kernels, so the model may have more layers than these.";
  }
  return result;
}

std::vector<Row> LayerOfEachEvent(const Timeline& timeline) {
  std::vector<Row> layers(timeline.work.size(), kNoRow);
  Sampler sampler(timeline);
  std::map<std::size_t, Nanos> trace_times;
  for (const auto& [stage, samples] : SampleStages(timeline, sampler, trace_times)) {
    for (const Sample& sample : samples) {
      const LayerEvents events = EventsOf(timeline, sample);
      for (Row layer = 0; layer < events.size(); ++layer) {
        for (const Row event : events[layer]) layers[event] = layer;
      }
    }
  }
  return layers;
}

}  // namespace stepscope::layers
