#include "analysis/kernels/tally.h"

#include "analysis/kernels/concurrency.h"

namespace stepscope::kernels {
namespace {

void AddToSourcing(const timeline::Timeline& timeline, const timeline::Work& work, const model::GpuEvent& event,
                   Sourcing& sourcing) {
  const bool sourced = timeline.sources[work.source].has_site();
  const timeline::Attribution how = sourced ? work.attribution : timeline::Attribution::kNone;
  sourcing.sourced[static_cast<std::size_t>(how)] += work.own;
  if (!sourced && work.in_graph) sourcing.unsourced_in_graphs += work.own;
  if (!sourced && event.call == model::kNoRow) sourcing.unsourced_without_launch += work.own;
}

}  // namespace

TraceTally TallyEvents(const timeline::Timeline& timeline) {
  const std::vector<model::GpuEvent>& gpu = timeline.trace->gpu;
  TraceTally tally;
  tally.by_stream.resize(timeline.trace->streams.size());
  tally.by_source.resize(timeline.sources.size());
  std::vector<StageTally*> stage_of_step;
  stage_of_step.reserve(timeline.steps.size());
  for (const timeline::Step& step : timeline.steps) stage_of_step.push_back(&tally.stages[step.load.stage]);

  HiddenTime hidden_time(*timeline.trace);
  for (model::Row row = 0; row < gpu.size(); ++row) {
    const model::GpuEvent& event = gpu[row];
    const timeline::Work& work = timeline.work[row];
    tally.busy.Add(event.start, event.end());
    const Nanos own = work.own;
    tally.total += event.duration;
    tally.by_source[work.source] += own;
    AddToSourcing(timeline, work, event, tally.sourcing);

    StageTally& stage = work.step == model::kNoRow ? tally.outside_steps : *stage_of_step[work.step];
    stage.busy.Add(event.start, event.end());
    if (stage.kernels.empty()) stage.kernels.resize(timeline.kernels.size());
    KernelTally& kernel = stage.kernels[work.kernel];
    kernel.launches.push_back(row);
    kernel.own += own;
    if (own >= kLongLaunch) kernel.long_own += own;
    kernel.same_stream += event.duration - own;

    UseTally& use = kernel.by_source[work.source];
    const llm::Role role = timeline.roles[row];
    if (use.launches++ == 0) use.number = stage.uses++;
    use.role = use.launches == 1 || use.role == role ? role : llm::Role::kNone;
    use.total += event.duration;
    use.own += own;

    RoleUse& in_role = kernel.by_role[static_cast<std::size_t>(role)];
    in_role = {role, in_role.launches + 1, in_role.total + event.duration, in_role.own + own};
    if (role != llm::Role::kNone) tally.sourcing.with_role += own;

    const Nanos hidden = hidden_time.Of(event, own);
    kernel.hidden += hidden;
    if (hidden > kernel.most_hidden_time) {
      kernel.most_hidden = row;
      kernel.most_hidden_time = hidden;
    }
    tally.by_stream[event.stream].push_back(row);
  }
  return tally;
}

}  // namespace stepscope::kernels
