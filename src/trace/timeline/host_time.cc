#include "trace/timeline/host_time.h"

#include <algorithm>
#include <map>

namespace stepscope::timeline {
namespace {

using TimeByName = std::map<model::NameId, HostTime>;

template <typename Spans, typename Listed>
void AddSelfTimes(const Spans& spans, const WindowSet& set, Listed listed, TimeByName& times) {
  std::vector<std::pair<Nanos, HostTime*>> open;  // Each with its end.
  auto window = set.windows().begin();
  for (const model::Span& span : spans) {
    while (window != set.windows().end() && window->end <= span.start) ++window;
    if (window == set.windows().end()) break;
    if (span.end() <= window->start || !listed(span.name)) continue;
    while (!open.empty() && open.back().first <= span.start) open.pop_back();
    // A span that outlasts its caller is cut there, so that no time counts twice.
    const Nanos end = open.empty() ? span.end() : std::min(span.end(), open.back().first);
    const Nanos within = set.Within(span.start, end);
    HostTime& time = times[span.name];
    time.self += within;
    ++time.calls;
    if (open.empty() || open.back().second != &time) time.total += within;
    if (!open.empty()) open.back().second->self -= within;
    open.emplace_back(end, &time);
  }
}

std::vector<HostTime> SelfTimes(const model::Trace& trace, const std::vector<Window>& windows, bool by_frame) {
  std::map<Row, std::vector<Window>> by_thread;
  for (const Window& window : windows) by_thread[window.thread].push_back(window);
  model::PerName<bool> shown;
  const auto listed = [&](model::NameId name) {
    return shown.Get(name, [&] {
      return by_frame ? RoleOfFrame(trace[name]) == Role::kOwn : RoleOfOperator(trace[name]) == Role::kOperator;
    });
  };
  TimeByName times;
  for (auto& [thread, own] : by_thread) {
    const WindowSet set(std::move(own));
    if (by_frame) {
      AddSelfTimes(trace.threads[thread].frames, set, listed, times);
    } else {
      AddSelfTimes(trace.threads[thread].operators, set, listed, times);
    }
  }
  std::vector<HostTime> list;
  for (auto& [name, time] : times) {
    time.location = by_frame ? Location(trace[name]) : std::string(trace[name]);
    if (time.self > 0) list.push_back(std::move(time));
  }
  std::sort(list.begin(), list.end(), [](const HostTime& a, const HostTime& b) {
    return std::tie(b.self, a.location) < std::tie(a.self, b.location);
  });
  return list;
}

}  // namespace

Window HostWindow(const Timeline& timeline, const Gap& gap) {
  const Nanos start = gap.start + gap.idle.sync;
  return {timeline.call_threads[timeline.trace->gpu[gap.next].call], start, start + gap.idle.host};
}

WindowSet::WindowSet(std::vector<Window> windows) : windows_(std::move(windows)) {
  std::sort(windows_.begin(), windows_.end(), [](const Window& a, const Window& b) { return a.start < b.start; });
  Nanos sum = 0;
  for (const Window& window : windows_) {
    earlier_.push_back(sum);
    sum += window.end - window.start;
  }
}

Nanos WindowSet::Before(Nanos time) const {
  const auto later = std::partition_point(windows_.begin(), windows_.end(), [time](auto& w) { return w.start < time; });
  if (later == windows_.begin()) return 0;
  const Window& last = *std::prev(later);
  return earlier_[later - windows_.begin() - 1] + std::min(time, last.end) - last.start;
}

std::vector<HostTime> HostTimeIn(const Timeline& timeline, const std::vector<Window>& windows) {
  return SelfTimes(*timeline.trace, windows, timeline.trace->has_stacks());
}

std::vector<HostTime> OperatorTimeIn(const Timeline& timeline, const std::vector<Window>& windows) {
  return SelfTimes(*timeline.trace, windows, false);
}

}  // namespace stepscope::timeline
