#include "analysis/diff/digest.h"

#include <map>
#include <tuple>
#include <utility>

#include "analysis/ranks/digest.h"

namespace stepscope::diff {
namespace {

using model::kNoRow;

// For each GPU event in a step, its row of `uses`.
std::vector<Row> FindUses(const timeline::Timeline& timeline, std::vector<Digest::Use>& uses) {
  const timeline::CallTree& tree = timeline.tree;
  std::map<std::tuple<Row, Row, model::NameId>, Row> rows;
  std::vector<Row> of_event;
  of_event.reserve(timeline.work.size());
  for (const timeline::Work& work : timeline.work) {
    const Row node = work.shapes_apply ? tree.Innermost(work.stack, timeline::Role::kOperator) : kNoRow;
    const model::NameId shapes = node == kNoRow ? model::NameId::kNone : tree[node].inputs.dims;
    const auto [entry, fresh] = rows.try_emplace({work.kernel, work.source, shapes}, uses.size());
    of_event.push_back(entry->second);
    if (!fresh) continue;
    // The outer operator is the model's; the inner one changes with the back end.
    const timeline::Source& source = timeline.sources[work.source];
    uses.push_back({work.kernel, std::string(timeline::ModuleTail(source.module)), std::string(source.outer_operator),
                    std::string(tree.Text(shapes))});
  }
  return of_event;
}

}  // namespace

Digest MakeDigest(const timeline::Timeline& timeline) {
  Digest digest{.whole_as_step = !timeline.has_steps(), .has_stacks = timeline.trace->has_stacks()};
  for (const timeline::Kernel& kernel : timeline.kernels) {
    digest.kernels.push_back({std::string(kernel.name), kernel.label, kernel.category});
  }
  const std::vector<Row> use_of = FindUses(timeline, digest.uses);
  const std::vector<bool> incomplete = ranks::IncompleteSteps(timeline);
  std::vector<Digest::UseTime> sums(digest.uses.size());
  for (std::size_t row = 0; row < timeline.steps.size(); ++row) {
    const timeline::Step& from = timeline.steps[row];
    if (from.events.empty()) continue;
    Digest::Step step{from.load, from.span(), from.busy, std::nullopt, incomplete[row], from.events.size()};
    if (row > 0 && !incomplete[row - 1]) step.between = from.idle_before.total() - from.idle_before.unrecorded;
    for (const Row event : from.events) {
      Digest::UseTime& sum = sums[use_of[event]];
      sum = {use_of[event], sum.launches + 1, sum.total + timeline.trace->gpu[event].duration};
    }
    for (const Row event : from.events) {
      if (sums[use_of[event]].launches > 0) step.uses.push_back(std::exchange(sums[use_of[event]], {}));
    }
    step.uses.shrink_to_fit();
    digest.steps.push_back(std::move(step));
  }
  return digest;
}

}  // namespace stepscope::diff
