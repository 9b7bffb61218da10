#include "analysis/layers/layers.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "analysis/layers/samples.h"
#include "trace/model/intervals.h"
#include "trace/timeline/reference.h"

namespace stepscope::layers {
namespace {

using timeline::Stage;
using timeline::Timeline;

// Modules give the layers unless they cover less than this share of the launches that the sequence does.
constexpr double kLeastModuleCoverage = 0.75;

class Sampler {
 public:
  explicit Sampler(const Timeline& timeline) : timeline_(timeline), traits_(timeline.traits) {
    const timeline::CallTree& tree = timeline.tree;
    for (Row row = 0; row < tree.size(); ++row) {
      modules_.push_back(tree[row].role == timeline::Role::kModule ? row : ModuleOf(tree[row].parent));
    }
  }

  // The passes of the model that takes most of the step, and not those of its draft.
  std::vector<Sample> SamplesOf(const timeline::Step& step) {
    const std::vector<Row> order = timeline::InLaunchOrder(timeline_, step);
    std::vector<Sample> samples;
    std::size_t count = 0;
    Nanos longest = -1;
    for (const Pass& pass : PassesOf(order)) {
      Sample& sample = samples.emplace_back(Sample{&step, &pass});
      sample.layers.reserve(pass.layers.size());
      for (const passes::Slice& layer : pass.layers) sample.layers.push_back(Time(layer, order));
      if (Total(sample) <= longest) continue;
      longest = Total(sample);
      count = pass.layers.size();
    }
    std::erase_if(samples, [&](const Sample& sample) { return sample.layers.size() != count; });
    return samples;
  }

  static Nanos Total(const Sample& sample) {
    Nanos total = 0;
    for (const LayerTimes& layer : sample.layers) total += layer.compute;
    return total;
  }

 private:
  Row ModuleOf(Row stack) const { return stack == kNoRow ? kNoRow : modules_[stack]; }

  const std::vector<Pass>& PassesOf(const std::vector<Row>& order) {
    std::vector<Token> tokens(order.size());
    std::ranges::transform(order, tokens.begin(), [&](Row row) {
      return Token{timeline_.work[row].kernel, ModuleOf(timeline_.work[row].stack)};
    });
    const auto [entry, fresh] = passes_.try_emplace(std::move(tokens));
    if (!fresh) return entry->second;
    // Modules may be known for only a part of the step, such as a draft model that runs outside the graph.
    std::vector<Pass> by_modules = PassesByModules(entry->first, traits_, timeline_.tree);
    std::vector<Row> launches(order.size());
    std::ranges::transform(entry->first, launches.begin(), &Token::kernel);
    std::vector<Pass> by_sequence = passes::PassesBySequence(launches, traits_);
    entry->second =
        std::move(Coverage(by_modules) >= kLeastModuleCoverage * Coverage(by_sequence) ? by_modules : by_sequence);
    return entry->second;
  }

  static double Coverage(const std::vector<Pass>& passes) {
    std::size_t launches = 0;
    for (const Pass& pass : passes) {
      for (const passes::Slice& layer : pass.layers) launches += layer.positions.size();
    }
    return static_cast<double>(launches);
  }

  LayerTimes Time(const passes::Slice& layer, const std::vector<Row>& order) {
    rows_.clear();
    for (const Row position : layer.positions) rows_.push_back(order[position]);
    if (!std::is_sorted(rows_.begin(), rows_.end())) std::sort(rows_.begin(), rows_.end());
    model::Coverage time, compute;
    Nanos mixer = 0;
    for (const Row row : rows_) {
      const model::GpuEvent& event = timeline_.trace->gpu[row];
      const Traits& kernel = traits_[timeline_.work[row].kernel];
      const Nanos own = timeline_.OwnTime(row);
      time.Add(event.end() - own, event.end());
      if (kernel.mixer) mixer += own;
      if (!kernel.collective) compute.Add(event.end() - own, event.end());
    }
    return {time.total(), compute.total(), mixer};
  }

  const Timeline& timeline_;
  const std::vector<Traits>& traits_;
  std::vector<Row> modules_;  // For each node of the call tree.
  std::unordered_map<std::vector<Token>, std::vector<Pass>, passes::HashBytes> passes_;
  std::vector<Row> rows_;
};

// Steps that the recording cuts have fewer layers, and take less of its time.
std::size_t MainCount(const std::map<std::size_t, Nanos>& time_by_count) {
  const auto less = [](const auto& a, const auto& b) {
    return std::pair(a.second, a.first) < std::pair(b.second, b.first);
  };
  return std::max_element(time_by_count.begin(), time_by_count.end(), less)->first;
}

StageLayers Summarise(Stage which, const Samples& samples) {
  StageLayers stage{which, samples.usual->method, static_cast<int>(samples.all.size())};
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
  std::map<Stage, std::vector<Sample>> by_stage;
  std::map<Stage, std::map<std::size_t, Nanos>> stage_times;
  std::map<std::size_t, Nanos> trace_times;
  for (const timeline::Step& step : timeline.steps) {
    for (Sample& sample : sampler.SamplesOf(step)) {
      stage_times[step.load.stage][sample.layers.size()] += Sampler::Total(sample);
      trace_times[sample.layers.size()] += Sampler::Total(sample);
      by_stage[step.load.stage].push_back(std::move(sample));
    }
  }

  Result result;
  if (by_stage.empty()) {
    result.reason = "No block of norm, attention and GEMMs repeats within a step.";
    if (!timeline.trace->has_stacks() && timeline.profiler().stacks.empty()) {
      const bool advised = timeline.engine != nullptr && !timeline.engine->advice.stacks.empty();
      result.reason += " If the model has layers, module frames would show them: " +
                       (advised ? timeline.engine->advice.stacks : "profile with with_stack=True") + ".";
    }
    return result;
  }
  result.count = static_cast<int>(MainCount(trace_times));
  for (auto& [stage, all] : by_stage) {
    const std::size_t count = MainCount(stage_times[stage]);
    std::erase_if(all, [&](const Sample& sample) { return sample.layers.size() != count; });
    result.stages.push_back(Summarise(stage, {timeline, std::move(all)}));
  }
  const bool confirmed = std::any_of(result.stages.begin(), result.stages.end(), [&](const StageLayers& stage) {
    return std::ssize(stage.layers) == result.count && stage.passes > 1;
  });
  if (!confirmed && (timeline.trace->partial || !timeline.lost_launches.empty())) {
    result.reason = "The file lacks some kernels, so the model may have more layers than these.";
  }
  return result;
}

}  // namespace stepscope::layers
