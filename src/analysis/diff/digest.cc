#include "analysis/diff/digest.h"

#include <map>
#include <tuple>
#include <utility>

#include "base/core/statistics.h"
#include "trace/timeline/host_work.h"

namespace stepscope::diff {
namespace {

using model::kNoRow;

// Returns the row in `uses` of each GPU event.
std::vector<Row> FindUses(const timeline::Timeline& timeline, std::vector<Digest::Use>& uses) {
  const timeline::CallTree& tree = timeline.tree;
  std::map<std::tuple<Row, Row, model::NameId, llm::Role>, Row> rows;
  std::vector<Row> of_event;
  of_event.reserve(timeline.work.size());
  for (const timeline::Work& work : timeline.work) {
    const Row node = work.shapes_apply ? tree.Innermost(work.stack, timeline::FrameKind::kOperator) : kNoRow;
    const model::NameId shapes = node == kNoRow ? model::NameId::kNone : tree[node].inputs.dims;
    const llm::Role role = timeline.roles[of_event.size()];
    const auto [entry, added] = rows.try_emplace({work.kernel, work.source, shapes, role}, uses.size());
    of_event.push_back(entry->second);
    if (!added) continue;
    // The outer operator belongs to the model, while the inner one changes with the backend.
    const timeline::Source& source = timeline.sources[work.source];
    uses.push_back({work.kernel, std::string(timeline::ModuleTail(source.module)), std::string(source.outer_operator),
                    std::string(tree.Text(shapes)), role});
  }
  return of_event;
}

// The gap before a recording's first step is not recorded, so that step gets the median gap of its stage.
void CompleteFirstPeriod(std::vector<Digest::Step>& steps) {
  std::vector<Nanos> gaps;
  for (std::size_t i = 1; i < steps.size(); ++i) {
    if (steps[i].load.stage == steps[0].load.stage) gaps.push_back(steps[i].period - steps[i].span);
  }
  if (!gaps.empty()) steps[0].period += std::max<Nanos>(0, Median(gaps));
}

}  // namespace

Digest MakeDigest(const timeline::Timeline& timeline) {
  Digest digest{.whole_as_step = !timeline.has_steps(),
                .has_stacks = timeline.trace->has_stacks(),
                .on_host = !timeline.host_work.empty()};
  for (const timeline::Kernel& kernel : timeline.kernels) {
    if (digest.on_host) digest.uses.push_back({static_cast<Row>(digest.kernels.size())});
    digest.kernels.push_back({std::string(kernel.name), kernel.label, kernel.category});
  }
  const std::vector<Row> use_of = FindUses(timeline, digest.uses);
  std::vector<Row> places(digest.uses.size(), kNoRow);  // The index of each use in the current step.
  for (std::size_t row = 0; row < timeline.steps.size(); ++row) {
    const timeline::Step& from = timeline.steps[row];
    Digest::Step step{from.load, from.period(), from.span(), from.busy, std::nullopt, from.incomplete};
    if (row > 0 && !timeline.steps[row - 1].incomplete) {
      step.between = digest.on_host ? from.start - timeline.steps[row - 1].end
                                    : from.idle_before.total() - from.idle_before.unrecorded;
    }
    const auto add = [&](Row use, Nanos own) {
      if (places[use] == kNoRow) {
        places[use] = static_cast<Row>(step.uses.size());
        step.uses.push_back({use});
      }
      ++step.launches;
      ++step.uses[places[use]].launches;
      step.uses[places[use]].total += own;
    };
    for (const Row event : from.events) add(use_of[event], timeline.OwnTime(event));
    for (const timeline::HostWork& work : HostWorkOf(timeline, from)) add(work.kernel, work.end - work.start);
    for (const Digest::UseTime& time : step.uses) places[time.use] = kNoRow;
    step.uses.shrink_to_fit();
    if (step.launches > 0) digest.steps.push_back(std::move(step));
  }
  CompleteFirstPeriod(digest.steps);
  return digest;
}

}  // namespace stepscope::diff
