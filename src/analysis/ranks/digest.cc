#include "analysis/ranks/digest.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/layers/layers.h"
#include "base/core/text.h"
#include "trace/model/intervals.h"
#include "trace/timeline/host_time.h"
#include "trace/timeline/host_work.h"
#include "trace/timeline/periods.h"

namespace stepscope::ranks {
namespace {

using catalog::Category;
using timeline::Timeline;

constexpr std::size_t kMaxSites = 64;
// This stands for the queueing time of a collective whose launch is not known, so that it never limits a saving.
constexpr Nanos kLongQueued = Nanos{1} << 60;

// The clamping keeps differences of differences within 64 bits, whatever times a file states.
Nanos SinceEpoch(const model::Trace& trace, Nanos time) {
  const auto bounded = [](Nanos value) { return std::clamp<Nanos>(value, -(Nanos{1} << 57), Nanos{7} << 58); };
  return bounded(trace.metadata.base_time) + bounded(time);
}

class DigestBuilder {
 public:
  DigestBuilder(const Timeline& timeline, const catalog::Catalog& catalog)
      : timeline_(timeline), trace_(*timeline.trace), catalog_(catalog) {}

  Digest Make() {
    digest_.own_rank = trace_.metadata.rank;
    AddSteps();
    if (std::ranges::count(timeline_.kernels, Category::kCommunication, &timeline::Kernel::category) == 0) {
      return std::move(digest_);
    }
    digest_.on_host = !timeline_.host_work.empty();
    if (digest_.on_host) {
      AddHostWork();
    } else {
      SeparateCompute();
      AddCollectives();
    }
    std::ranges::stable_sort(digest_.collectives, {}, &Digest::Collective::end);
    digest_.groups = trace_.metadata.groups;
    const Nanos first = digest_.on_host ? timeline_.host_work.front().start : trace_.gpu.front().start;
    digest_.began = SinceEpoch(trace_, trace_.calls.empty() ? first : std::min(first, trace_.calls.front().start));
    for (const timeline::Kernel& kernel : timeline_.kernels) {
      digest_.kernels.push_back({std::string(kernel.name), kernel.label, kernel.category});
    }
    AddSites();
    return std::move(digest_);
  }

 private:
  bool IsCollective(Row event) const { return timeline_.KernelOf(event).category == Category::kCommunication; }

  void AddSteps() {
    for (const timeline::Step& step : timeline_.steps) {
      const Nanos host_idle = step.idle.late() + (step.period_start < step.start ? step.idle_before.late() : 0);
      digest_.steps.push_back(
          {step.load.stage, step.start, step.span(), step.period(), step.busy, host_idle, step.incomplete});
    }
  }

  // On a CPU, the time outside operators and collectives is spent in Python, and counts as host idle time.
  void AddHostWork() {
    std::map<Row, Row> kinds;
    for (Row number = 0; number < digest_.steps.size(); ++number) {
      Digest::Step& step = digest_.steps[number];
      std::map<Row, Nanos> totals;
      model::Coverage busy;
      step.compute = 0;
      for (const auto& [start, end, kernel] : HostWorkOf(timeline_, timeline_.steps[number])) {
        const timeline::Kernel& named = timeline_.kernels[kernel];
        busy.Add(start, end);
        if (named.category != Category::kCommunication) {
          totals[kernel] += end - start;
          step.compute += end - start;
          continue;
        }
        const auto [kind, fresh] = kinds.try_emplace(kernel, kinds.size());
        if (fresh) {
          digest_.kinds.push_back(
              {kernel, catalog_.FindCollectiveType({named.name}).value_or(CollectiveType::kOther), named.label});
        }
        digest_.collectives.push_back({SinceEpoch(trace_, end), end - start, kLongQueued, kind->second, number});
      }
      step.host_idle = std::max<Nanos>(0, step.period - busy.total());
      for (const auto& [kernel, total] : totals) step.kernels.push_back({kernel, total});
    }
  }

  // Computes each step's compute time without collectives, sums it by kernel, and records the step's first and last
  // matrix kernel.
  void SeparateCompute() {
    std::vector<Nanos> totals(timeline_.kernels.size());
    std::vector<Row> seen;  // The kernels with a total, in order of first launch.
    for (std::size_t step = 0; step < digest_.steps.size(); ++step) {
      model::Coverage compute;
      auto& [first, last] = matrix_work_.emplace_back(kNoRow, 0);
      for (const Row event : timeline_.steps[step].events) {
        if (IsCollective(event)) continue;
        const Nanos own = timeline_.OwnTime(event);
        compute.Add(trace_.gpu[event].end() - own, trace_.gpu[event].end());
        const Row kernel = timeline_.work[event].kernel;
        if (totals[kernel] == 0) seen.push_back(kernel);
        totals[kernel] += own;
        if (!IsMatrixWork(timeline_.kernels[kernel].category)) continue;
        first = std::min(first, event);
        last = event;
      }
      digest_.steps[step].compute = compute.total();
      digest_.steps[step].kernels.reserve(seen.size());
      for (const Row kernel : seen) {
        if (totals[kernel] > 0) digest_.steps[step].kernels.push_back({kernel, std::exchange(totals[kernel], 0)});
      }
      seen.clear();
    }
  }

  // Tells an exchange between experts from a pipeline's sends and receives, which are at the edges of a step.
  bool IsBetweenLayers(Row event) const {
    const Row step = timeline_.work[event].step;
    return step != kNoRow && timeline_.has_steps() && matrix_work_[step].first < event &&
           event < matrix_work_[step].second;
  }

  Digest::Kind KindOf(Row event, const model::Collective& arguments) const {
    const timeline::Work& work = timeline_.work[event];
    const std::string_view name = timeline_.kernels[work.kernel].name;
    const std::string_view operation = trace_[arguments.name];
    const timeline::Source& source = timeline_.sources[work.source];
    Digest::Kind kind{.kernel = work.kernel,
                      .signature = std::string(operation.empty() ? name : operation),
                      .group = std::string(trace_[arguments.group]),
                      .ranks = trace_.RanksOf(arguments)};
    // The search starts after "void (", which precedes the name of a kernel in an anonymous namespace.
    const std::string_view own = name.substr(0, name.find_first_of("<(", std::string_view("void (").size()));
    if (const auto type = catalog_.FindCollectiveType({operation, own, source.inner_operator, source.outer_operator})) {
      kind.type = *type;
    } else if (Contains(name, "SendRecv")) {
      // NCCL runs both all-to-all and point-to-point as SendRecv, and RCCL runs everything as Generic.
      kind.type = IsBetweenLayers(event) ? CollectiveType::kExchange : CollectiveType::kOneWay;
    }
    if (kind.type == CollectiveType::kAllReduce) kind.signature += fmt::format(" {}", arguments.elements_in);
    for (const model::ProcessGroup& group : trace_.metadata.groups) {
      if (kind.ranks.empty() && !kind.group.empty() && group.name == kind.group) kind.ranks = group.ranks;
    }
    return kind;
  }

  void AddCollectives() {
    using model::NameId;
    std::map<std::tuple<Row, Row, bool, NameId, NameId, NameId, std::int64_t>, Row> kinds;
    const bool has_experts = std::ranges::count(timeline_.kernels, Category::kMoe, &timeline::Kernel::category) > 0;
    const std::vector<Row> layer_of = has_experts ? layers::LayerOfEachEvent(timeline_) : std::vector<Row>();
    Row layer = kNoRow;
    Nanos experts = 0;
    for (Row row = 0; row < trace_.gpu.size(); ++row) {
      if (has_experts && timeline_.KernelOf(row).category == Category::kMoe) {
        layer = layer_of[row];
        if (timeline_.roles[row] == llm::Role::kExperts) experts += timeline_.OwnTime(row);
      }
      if (!IsCollective(row)) continue;
      const model::GpuEvent& event = trace_.gpu[row];
      const timeline::Work& work = timeline_.work[row];
      const auto given = event.collective == kNoRow ? model::Collective{} : trace_.collectives[event.collective];
      const auto [kind, fresh] = kinds.try_emplace(
          {work.kernel, work.source, IsBetweenLayers(row), given.name, given.group, given.ranks, given.elements_in},
          kinds.size());
      if (fresh) digest_.kinds.push_back(KindOf(row, given));
      const Nanos queued =
          event.call == kNoRow
              ? kLongQueued
              : std::max<Nanos>(0, event.end() - work.own - trace_.calls[event.call].start - timeline_.clock_skew);
      digest_.collectives.push_back({SinceEpoch(trace_, event.end()), work.own, queued, kind->second, work.step,
                                     std::exchange(layer, kNoRow), std::exchange(experts, 0)});
    }
    digest_.collectives.shrink_to_fit();
  }

  void AddSites() {
    std::vector<std::vector<timeline::Window>> windows(kNamesOf<Stage>.size());
    for (const timeline::Step& step : timeline_.steps) {
      for (const timeline::Gap& gap : GapsIn(timeline_, step.period_start, step.end)) {
        if (gap.has_late_launch())
          windows[static_cast<std::size_t>(step.load.stage)].push_back(LateWindow(timeline_, gap));
      }
    }
    const auto times = HostTimeInEach(timeline_, windows);
    for (std::size_t stage = 0; stage < times.size(); ++stage) {
      for (std::size_t i = 0; i < std::min(times[stage].size(), kMaxSites); ++i) {
        digest_.sites[static_cast<Stage>(stage)].push_back({times[stage][i].location, times[stage][i].self});
      }
    }
  }

  const Timeline& timeline_;
  const model::Trace& trace_;
  const catalog::Catalog& catalog_;
  std::vector<std::pair<Row, Row>> matrix_work_;  // Each step's first and last matrix kernel.
  Digest digest_;
};

}  // namespace

Digest MakeDigest(const Timeline& timeline, const catalog::Catalog& catalog) {
  return DigestBuilder(timeline, catalog).Make();
}

}  // namespace stepscope::ranks
