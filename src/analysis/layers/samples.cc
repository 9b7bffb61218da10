#include "analysis/layers/samples.h"

#include <map>
#include <utility>

#include "base/core/statistics.h"
#include "trace/timeline/reference.h"

namespace stepscope::layers {

LayerEvents EventsOf(const timeline::Timeline& timeline, const Sample& sample) {
  const std::vector<Row> order = timeline::InLaunchOrder(timeline, *sample.step);
  LayerEvents events;
  events.reserve(sample.pass->layers.size());
  for (const passes::Layer& layer : sample.pass->layers) {
    std::vector<Row>& rows = events.emplace_back();
    rows.reserve(layer.positions.size());
    for (const Row position : layer.positions) rows.push_back(order[position]);
  }
  return events;
}

Samples::Samples(const timeline::Timeline& source, std::vector<Sample> samples)
    : timeline(source), all(std::move(samples)), main_pass(all.front().pass) {
  constexpr std::size_t kMaxTypical = 16;
  std::map<const Pass*, std::size_t> uses;
  for (const Sample& sample : all) {
    const std::size_t count = ++uses[sample.pass];
    if (count > uses[main_pass]) main_pass = sample.pass;
  }
  const std::size_t stride = (uses[main_pass] + kMaxTypical - 1) / kMaxTypical;
  std::size_t seen = 0;
  for (const Sample& sample : all) {
    if (sample.pass == main_pass && seen++ % stride == 0) typical.push_back(EventsOf(timeline, sample));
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
