#include "analysis/layers/samples.h"

#include <map>
#include <utility>

#include "base/core/statistics.h"
#include "trace/timeline/reference.h"

namespace stepscope::layers {
namespace {

LayerEvents EventsOf(const timeline::Timeline& timeline, const Sample& sample) {
  const std::vector<Row> order = timeline::InLaunchOrder(timeline, *sample.step);
  LayerEvents events;
  events.reserve(sample.pass->layers.size());
  for (const passes::Slice& layer : sample.pass->layers) {
    std::vector<Row>& rows = events.emplace_back();
    rows.reserve(layer.positions.size());
    for (const Row position : layer.positions) rows.push_back(order[position]);
  }
  return events;
}

}  // namespace

Samples::Samples(const timeline::Timeline& of, std::vector<Sample> samples)
    : timeline(of), all(std::move(samples)), usual(all.front().pass) {
  constexpr std::size_t kEnough = 16;
  std::map<const Pass*, std::size_t> uses;
  for (const Sample& sample : all) {
    const std::size_t count = ++uses[sample.pass];
    if (count > uses[usual]) usual = sample.pass;
  }
  const std::size_t stride = (uses[usual] + kEnough - 1) / kEnough;
  std::size_t seen = 0;
  for (const Sample& sample : all) {
    if (sample.pass == usual && seen++ % stride == 0) typical.push_back(EventsOf(timeline, sample));
  }
}

std::vector<Nanos> Samples::Medians(Nanos LayerTimes::*part) const {
  std::vector<Nanos> medians, times(all.size());
  for (std::size_t layer = 0; layer < all.front().layers.size(); ++layer) {
    for (std::size_t i = 0; i < all.size(); ++i) times[i] = all[i].layers[layer].*part;
    medians.push_back(Median(times));
  }
  return medians;
}

Kernel Samples::Describe(Row event, Nanos time) const {
  const timeline::Kernel& kernel = timeline.KernelOf(event);
  const std::string_view module = timeline::ModuleTail(timeline.sources[timeline.work[event].source].module);
  return {std::string(kernel.name), kernel.label, std::string(module), kernel.category, time, timeline.roles[event]};
}

}  // namespace stepscope::layers
