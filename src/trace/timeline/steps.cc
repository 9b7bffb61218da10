#include <algorithm>
#include <map>

#include "trace/model/intervals.h"
#include "trace/timeline/phases.h"

// Assigns each GPU event to the step that launched it, however much later it ran.
//
// A launch inside a host step belongs to that step. Launches between two steps are the earlier step's sampling followed
// by the later step's preparation. If no range marks where preparation starts, they are split at the host's longest
// pause, which is where it waits for results or requests. Launches outside every step can also be a whole forward pass
// that nothing marks. Between graph replays that is an eager step, usually a prefill, and becomes a step of its own. At
// either end of a marked trace it is a step that the recording cut, and it stays outside all steps.
namespace stepscope::timeline {
namespace {

// Launches outside a step are a forward pass if they have more than a third of a step's attention kernels.
constexpr int kAttentionDivisor = 3;
// Without attention kernels, a pass needs more events than this. Sampling and preparation have fewer.
constexpr std::size_t kMinEventsOfPass = 100;
// Launches with less matrix work than two layers have are not searched for an unknown attention kernel.
constexpr std::ptrdiff_t kMinMatrixWorkOfPass = 8;

struct Launches {
  std::vector<Row> inside;
  std::vector<Row> after;  // From the step's end to the next step's preparation.
};

// Adds to the sorted `events`, and keeps it sorted.
void MergeInto(std::vector<Row>& events, std::vector<Row> more) {
  std::ranges::sort(more);
  const auto added = events.insert(events.end(), more.begin(), more.end());
  std::inplace_merge(events.begin(), added, events.end());
}

class StepBuilder {
 public:
  StepBuilder(Timeline& timeline, const catalog::Catalog& catalog, std::vector<HostStep> hosts,
              const std::vector<Nanos>& times)
      : timeline_(timeline), catalog_(catalog), hosts_(std::move(hosts)), times_(times), launches_(hosts_.size()) {
    for (const Kernel& kernel : timeline.kernels) attends_.push_back(kernel.category == catalog::Category::kAttention);
  }

  void Build() {
    std::vector<Row> before = DistributeLaunches();
    if (IsUnmarkedPass(before, launches_.front().inside)) {
      if (by_replay_) MergeInto(launches_.front().inside, AddEagerSteps(InOrderOfLaunch(std::move(before)), 0));
    } else if (timeline_.step_source != StepSource::kFrames && !exact_) {
      MergeInto(launches_.front().inside, std::move(before));  // A marker wraps only the forward pass.
    }
    for (std::size_t i = 0; i < hosts_.size(); ++i) AddHostStep(i);
    DropStepsWithoutCompute();
    for (Row step = 0; step < timeline_.steps.size(); ++step) Measure(step);
  }

 private:
  using Events = std::vector<Row>;

  bool HasCategory(Row event, catalog::Category category) const {
    return timeline_.KernelOf(event).category == category;
  }
  bool Attends(Row event) const { return attends_[timeline_.work[event].kernel]; }
  bool Computes(Row event) const { return IsMatrixWork(timeline_.KernelOf(event).category); }

  // Fills `launches_`, and returns the events that were launched before the first step.
  Events DistributeLaunches() {
    Events before;
    auto later = hosts_.begin();
    for (Row row = 0; row < times_.size(); ++row) {
      if (times_[row] == kBeforeRecording) continue;
      const auto opened = [&](const HostStep& host) { return host.prepare_start <= times_[row]; };
      // Most events belong to the same step as the previous event, which saves the search.
      if ((later != hosts_.end() && opened(*later)) || (later != hosts_.begin() && !opened(later[-1]))) {
        later = std::partition_point(hosts_.begin(), hosts_.end(), opened);
      }
      if (later == hosts_.begin()) {
        before.push_back(row);
      } else {
        Launches& own = launches_[later - hosts_.begin() - 1];
        (times_[row] <= std::prev(later)->end ? own.inside : own.after).push_back(row);
      }
    }
    return before;
  }

  Events InOrderOfLaunch(Events events) const {
    std::ranges::stable_sort(events, {}, [&](Row event) { return times_[event]; });
    return events;
  }

  // If the events have matrix work and no known attention, takes the kernel that the layers need as their attention.
  void InferAttention(const Events& events) {
    if (std::ranges::any_of(events, [&](Row event) { return Attends(event); }) ||
        std::ranges::count_if(events, [&](Row event) { return Computes(event); }) < kMinMatrixWorkOfPass)
      return;
    if (traits_.empty()) traits_ = TraitsOfKernels(timeline_, catalog_);
    std::vector<Row> kernels = InOrderOfLaunch(events);
    for (Row& row : kernels) row = timeline_.work[row].kernel;
    for (const passes::InferredJob& inferred : passes::FindStructure(kernels, traits_).inferred) {
      if (inferred.job == passes::Job::kMixer) attends_[inferred.kernel] = true;
    }
  }

  // Returns whether `outside` is a forward pass, rather than sampling or preparation. `inside` is a step to compare
  // with.
  bool IsUnmarkedPass(const Events& outside, const Events& inside) {
    const auto attends = [&](Row event) { return Attends(event); };
    InferAttention(outside);
    const auto attention = std::ranges::count_if(outside, attends);
    if (attention == 0 && outside.size() <= kMinEventsOfPass) return false;
    if (attention > 0) InferAttention(inside);
    const auto typical = std::ranges::count_if(inside, attends);
    return typical > 0 ? attention * kAttentionDivisor > typical
                       : outside.size() > std::max(inside.size(), kMinEventsOfPass);
  }

  // Returns the index, from `first` to `last` inclusive, that follows the longest pause between launches. `since` is
  // the time before the first event, and `until` is the time after the last.
  std::size_t AfterLongestPause(const Events& events, std::size_t first, std::size_t last, Nanos since,
                                Nanos until) const {
    std::size_t best = last;
    Nanos longest = -1;
    for (std::size_t at = first; at <= last; ++at) {
      const Nanos pause =
          (at == events.size() ? until : times_[events[at]]) - (at == 0 ? since : times_[events[at - 1]]);
      if (pause >= longest) best = at;
      longest = std::max(longest, pause);
    }
    return best;
  }

  // Removes and returns the trailing events that prepare the step `next`. They come after the last matrix work.
  Events SplitOffPreparation(Events& events, std::size_t next, Nanos since) const {
    const bool unmarked = next < hosts_.size() && hosts_[next].prepare_start == hosts_[next].start &&
                          timeline_.step_source != StepSource::kProfilerSteps;
    if (!unmarked) return {};
    const auto computed = std::find_if(events.rbegin(), events.rend(), [&](Row event) { return Computes(event); });
    const std::size_t cut =
        AfterLongestPause(events, events.rend() - computed, events.size(), since, hosts_[next].start);
    Events preparation(events.begin() + static_cast<std::ptrdiff_t>(cut), events.end());
    events.resize(cut);
    return preparation;
  }

  // Counts layers as the launches of the most frequent attention kernel.
  std::size_t LayersIn(const Events& events) const {
    std::map<Row, std::size_t> counts;
    std::size_t layers = 0;
    for (const Row event : events) {
      if (Attends(event)) layers = std::max(layers, ++counts[timeline_.work[event].kernel]);
    }
    return layers;
  }

  // Adds a step for each forward pass in `events`, which precede the step `next`. A pass ends once it has run all of
  // the model's layers and sampled. Returns the events that prepare the step `next`.
  Events AddEagerSteps(Events events, std::size_t next) {
    Events preparation = SplitOffPreparation(events, next, times_[events.front()]);
    const std::size_t layers = LayersIn(launches_[std::min(next, hosts_.size() - 1)].inside);
    std::size_t begin = 0, attention = 0, sampled = 0;
    const auto add = [&](std::size_t end) {
      Events own(events.begin() + static_cast<std::ptrdiff_t>(begin),
                 events.begin() + static_cast<std::ptrdiff_t>(end));
      const HostStep host{0, times_[own.front()], times_[own.back()]};
      std::ranges::sort(own);
      Add(host, std::move(own));
      begin = end;
      attention = 0;
    };
    for (std::size_t at = 0; at < events.size(); ++at) {
      if (HasCategory(events[at], catalog::Category::kSampling) && sampled == 0) sampled = at;
      if (!Attends(events[at])) continue;
      if (layers > 0 && attention >= layers && sampled > 0) add(AfterLongestPause(events, sampled + 1, at, 0, 0));
      ++attention;
      sampled = 0;
    }
    if (begin < events.size()) add(events.size());
    return preparation;
  }

  void AddHostStep(std::size_t i) {
    auto& [inside, unordered] = launches_[i];
    Events after = exact_ ? Events() : InOrderOfLaunch(std::move(unordered));
    Events pass, preparation;
    if ((by_replay_ || i + 1 == hosts_.size()) && IsUnmarkedPass(after, inside)) {
      const std::size_t computes = std::ranges::find_if(after, [&](Row e) { return Computes(e); }) - after.begin();
      const std::size_t cut = AfterLongestPause(after, 0, computes == after.size() ? 0 : computes, hosts_[i].end, 0);
      pass.assign(after.begin() + static_cast<std::ptrdiff_t>(cut), after.end());
      after.resize(cut);
    } else {
      preparation = SplitOffPreparation(after, i + 1, hosts_[i].end);
    }
    MergeInto(inside, std::move(after));
    // The last step's events are copied, because AddEagerSteps() still counts layers in them.
    Add(hosts_[i], i + 1 == hosts_.size() ? inside : std::move(inside));
    if (by_replay_ && !pass.empty()) preparation = AddEagerSteps(std::move(pass), i + 1);
    if (!preparation.empty()) MergeInto(launches_[i + 1].inside, std::move(preparation));
  }

  void Add(const HostStep& host, Events events) {
    if (events.empty() && !timeline_.trace->gpu.empty()) return;
    events.shrink_to_fit();
    timeline_.steps.push_back(
        {.load = host.load, .host_start = host.start, .host_end = host.end, .events = std::move(events)});
  }

  // Drops the step frames that only copy or prepare, provided that other frames run the model.
  void DropStepsWithoutCompute() {
    if (timeline_.step_source != StepSource::kFrames) return;
    const auto has_no_compute = [&](const Step& step) {
      return std::ranges::none_of(step.events, [&](Row e) { return Computes(e); });
    };
    if (!std::ranges::all_of(timeline_.steps, has_no_compute)) std::erase_if(timeline_.steps, has_no_compute);
  }

  void Measure(Row number) {
    Step& step = timeline_.steps[number];
    if (!timeline_.has_steps()) {
      step.host_start = step.events.empty() ? 0 : times_[step.events.front()];
      step.host_end = step.events.empty() ? 0 : times_[step.events.back()];
    }
    model::Coverage busy;
    for (const Row row : step.events) {
      timeline_.work[row].step = number;
      busy.Add(timeline_.trace->gpu[row].start, timeline_.trace->gpu[row].end());
    }
    step.start = step.events.empty() ? step.host_start : timeline_.trace->gpu[step.events.front()].start;
    step.end = step.events.empty() ? step.host_end : busy.until();
    step.busy = busy.total();
  }

  Timeline& timeline_;
  const catalog::Catalog& catalog_;
  const std::vector<HostStep> hosts_;
  const std::vector<Nanos>& times_;
  std::vector<Launches> launches_;  // One for each of `hosts_`.
  std::vector<bool> attends_;       // For each kernel, whether its name or its place shows that it is attention.
  std::vector<passes::KernelTraits> traits_;  // Filled when first needed.
  const bool by_replay_ = timeline_.step_source == StepSource::kGraphLaunches;
  // These steps already span all their launches, so any other launch is in no step.
  const bool exact_ =
      timeline_.step_source == StepSource::kRepetition || timeline_.step_source == StepSource::kStepStart;
};

void MarkIncompleteSteps(Timeline& timeline) {
  std::vector<Step>& steps = timeline.steps;
  for (const Row call : timeline.lost_launches) {
    const Nanos time = timeline.trace->calls[call].start;
    const auto after = std::partition_point(steps.begin(), steps.end(), [&](auto& s) { return s.host_start <= time; });
    if (after != steps.begin() && time <= std::prev(after)->host_end) std::prev(after)->incomplete = true;
  }
  if (timeline.trace->partial && !steps.empty()) steps.back().incomplete = true;
}

}  // namespace

void BuildSteps(Timeline& timeline, const catalog::Catalog& catalog, std::vector<HostStep> hosts,
                const std::vector<Nanos>& times) {
  // If no steps were found, the whole recording is treated as one.
  if (hosts.empty()) hosts.push_back({kBeforeRecording + 1, kBeforeRecording + 1, INT64_MAX});
  StepBuilder(timeline, catalog, std::move(hosts), times).Build();
  MarkIncompleteSteps(timeline);
}

}  // namespace stepscope::timeline
