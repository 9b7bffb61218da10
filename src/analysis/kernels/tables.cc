#include "analysis/kernels/tables.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "analysis/kernels/tally.h"
#include "base/core/pattern.h"
#include "base/core/text.h"

namespace stepscope::kernels {
namespace {

using model::Row;
using timeline::Timeline;

// The model's class is the outermost one that has most of the GPU time. This rules out a draft model or an encoder.
constexpr double kMinModelShare = 0.5;
constexpr std::size_t kChainNameWidth = 36;

std::string FindArchitecture(const Timeline& timeline, const std::vector<Nanos>& by_source, Nanos total) {
  std::map<std::string_view, Nanos> by_class;
  for (Row source = 0; source < by_source.size(); ++source) {
    const std::string_view module = timeline.sources[source].module;
    if (Contains(module, "/")) by_class[module.substr(0, module.find('/'))] += by_source[source];
  }
  for (const auto& [name, time] : by_class) {
    if (Share(time, total) > kMinModelShare) return std::string(name);
  }
  // The kernels of a graph have no module, but the frames around its replay may name the model.
  static const Pattern kModel(
      R"(^nn\.Module: (?P<class>(?P<stem>\w+?)(Model|ForCausalLM|ForConditionalGeneration))_\d+$)");
  std::map<std::string, std::string> by_stem;
  const model::Trace& trace = *timeline.trace;
  for (std::size_t id = 0; id < trace.names->size(); ++id) {
    const std::string_view name = trace[static_cast<model::NameId>(id)];
    if (!name.starts_with("nn.Module")) continue;
    if (const auto groups = kModel.Match(name))
      by_stem[groups->at("stem")] = std::max(by_stem[groups->at("stem")], groups->at("class"));
  }
  return by_stem.size() == 1 ? by_stem.begin()->second : "";
}

// Charges each step with the host's time until the next step begins.
std::vector<timeline::HostTime> OperatorTable(const Timeline& timeline, const std::vector<Row>& steps, bool frames) {
  const auto [start, end] = timeline::Extent(*timeline.trace);
  std::vector<timeline::Window> windows;
  for (Row thread = 0; thread < timeline.trace->threads.size(); ++thread) {
    for (const Row step : steps) {
      windows.push_back({thread, step == 0 ? start : timeline.steps[step].host_start,
                         step + 1 == timeline.steps.size() ? end : timeline.steps[step + 1].host_start});
    }
  }
  return frames ? HostTimeIn(timeline, windows) : OperatorTimeIn(timeline, windows);
}

void FillTables(const Timeline& timeline, const catalog::Catalog& catalog, const TraceTally& trace,
                const StageTally& stage, StageTables& tables) {
  tables.busy = stage.busy.total();
  tables.kernels = KernelTable(timeline, catalog, stage);
  tables.overlap = OverlapTable(timeline, catalog, trace, stage);
  for (const KernelRow& row : tables.kernels) {
    tables.total += row.total;
    tables.own += row.own;
    tables.categories[static_cast<std::size_t>(row.category)] += row.own;
    for (const RoleUse& use : row.roles) tables.roles[use.role] += use.own;
  }
}

}  // namespace

Result MakeTables(const Timeline& timeline, const catalog::Catalog& catalog) {
  const model::Trace& trace = *timeline.trace;
  const TraceTally tally = TallyEvents(timeline);
  Result result{.events = std::ssize(trace.gpu),
                .total = tally.total,
                .own = std::accumulate(tally.by_source.begin(), tally.by_source.end(), Nanos{0}),
                .busy = tally.busy.total(),
                .sourcing = tally.sourcing};
  result.architecture = FindArchitecture(timeline, tally.by_source, result.own);
  result.operators_are_frames =
      std::ranges::all_of(trace.threads, [](const model::Thread& thread) { return thread.operators.empty(); });

  for (const auto& [stage, steps] : StepsByStage(timeline)) {
    StageTables& tables = result.stages.emplace_back(StageTables{.stage = stage});
    if (timeline.has_steps()) tables.steps = std::ssize(steps);
    tables.speculative_steps =
        std::ranges::count_if(steps, [&](Row step) { return timeline.steps[step].load.speculative; });
    FillTables(timeline, catalog, tally, tally.stages.at(stage), tables);
    tables.fusion = FusionTable(timeline, catalog, tally.stages.at(stage), steps);
    if (!trace.gpu.empty()) continue;
    tables.operators = OperatorTable(timeline, steps, result.operators_are_frames);
    for (const timeline::HostTime& row : tables.operators) tables.total += row.self;
  }
  if (!tally.outside_steps.kernels.empty()) {
    FillTables(timeline, catalog, tally, tally.outside_steps,
               result.stages.emplace_back(StageTables{.outside_steps = true}));
  }
  return result;
}

Nanos Result::TimeOf(catalog::Category category) const {
  Nanos time = 0;
  for (const StageTables& stage : stages) time += stage.categories[static_cast<std::size_t>(category)];
  return time;
}

RoleWork WorkOfRole(const StageTables& stage, llm::Role role) {
  RoleWork work;
  std::map<passes::Width, Nanos> by_width;
  for (const KernelRow& kernel : stage.kernels) {
    const auto use = std::ranges::find(kernel.roles, role, &RoleUse::role);
    if (use == kernel.roles.end()) continue;
    work.own += use->own;
    work.launches += use->launches;
    work.kernels.push_back(&kernel);
    by_width[kernel.width] += use->own;
  }
  for (const auto& [width, time] : by_width) {
    if (2 * time > work.own) work.width = width;
  }
  return work;
}

std::string DescribeChain(const FusionRow& row, std::size_t max_kernels) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < std::min(max_kernels, row.labels.size()); ++i) {
    // ATen's generic kernels differ only in their first template argument, so that is used as the name.
    const std::string& label = row.labels[i];
    const std::size_t open = label.find_first_of("<(");
    const bool generic = open != label.npos && Contains(label.substr(0, open), "elementwise_kernel");
    const std::string name =
        generic ? label.substr(open + 1, label.find_first_of(",>", open) - open - 1) : label.substr(0, open);
    parts.push_back(Shorten(Trim(name.empty() ? label : name), kChainNameWidth));
  }
  if (row.labels.size() > max_kernels) parts.push_back(std::to_string(row.labels.size() - max_kernels) + " more");
  return Join(parts, " → ");
}

}  // namespace stepscope::kernels
