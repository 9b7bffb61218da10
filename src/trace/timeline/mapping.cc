#include "trace/timeline/mapping.h"

#include <algorithm>

#include "trace/timeline/phases.h"

namespace stepscope::timeline {

void MapSources(Timeline& timeline, const std::vector<const Reference*>& references) {
  Mapper mapper(timeline, references);
  mapper.MapByPosition();
  mapper.MapByAlignment();
  mapper.MapByName();
}

Mapper::Mapper(Timeline& timeline, const std::vector<const Reference*>& references) : timeline_(timeline) {
  const auto has_name = [](const Reference::Launch& launch) { return launch.kernel != kNoRow; };
  for (const Reference* reference : references) {
    for (const Reference::Pass& step : reference->steps) named_.push_back({reference, &step});
    for (const Reference::Pass& graph : reference->graphs) {
      graphs_.push_back({reference, &graph});
      if (std::any_of(graph.launches.begin(), graph.launches.end(), has_name)) named_.push_back({reference, &graph});
    }
  }
}

bool Mapper::NeedsSource(Row event) const {
  const Work& work = timeline_.work[event];
  const bool mapped = work.attribution != Attribution::kNone && work.attribution != Attribution::kLaunch;
  return !mapped && !timeline_.sources[work.source].has_site();
}

Row Mapper::Import(const Reference& reference, Row stack) {
  return timeline_.tree.Import(reference.tree, stack, imported_[&reference]);
}

void Mapper::Assign(Row event, Row stack, Row source, Attribution attribution, bool shapes_apply) {
  Work& work = timeline_.work[event];
  if (work.attribution == Attribution::kLaunch) {
    Source both = timeline_.sources[source];
    const Source own = timeline_.sources[work.source];
    if (!both.has_site() || (!both.inner_operator.empty() && both.inner_operator != own.inner_operator)) return;
    both.outer_operator = own.outer_operator;
    both.inner_operator = own.inner_operator;
    work.source = timeline_.sources.Add(both);
  } else {
    if (source == 0) return;
    work.stack = stack;
    work.source = source;
    work.shapes_apply = shapes_apply;
  }
  work.attribution = attribution;
}

void Mapper::MapByName() {
  std::map<std::string_view, Row> own;
  for (Row row = 0; row < timeline_.work.size(); ++row) {
    // All copies share a few names, so a name says nothing about their source.
    if (NeedsSource(row) && !IsCopy(timeline_.KernelOf(row))) own[timeline_.KernelOf(row).name] = kNoRow;
  }
  if (own.empty()) return;
  for (const auto& [reference, pass] : named_) {
    for (const Reference::Launch& launch : pass->launches) {
      const auto found = launch.kernel == kNoRow ? own.end() : own.find(reference->kernels[launch.kernel].name);
      if (found == own.end()) continue;
      SourceTable& sources = timeline_.sources;
      const Row source = sources.OfStack(timeline_.tree, Import(*reference, launch.stack));
      found->second =
          found->second == kNoRow ? source : sources.Add(CommonParts(sources[found->second], sources[source]));
    }
  }
  for (Row row = 0; row < timeline_.work.size(); ++row) {
    const auto found = NeedsSource(row) ? own.find(timeline_.KernelOf(row).name) : own.end();
    if (found != own.end() && found->second != kNoRow) Assign(row, kNoRow, found->second, Attribution::kName, false);
  }
}

}  // namespace stepscope::timeline
