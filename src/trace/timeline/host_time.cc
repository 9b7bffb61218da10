#include "trace/timeline/host_time.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "trace/model/intervals.h"

namespace stepscope::timeline {
namespace {

// Charges each of one thread's spans for its time within the windows. Spans must be added in order of start.
class SelfTimer {
 public:
  explicit SelfTimer(std::vector<Window> windows) : set_(std::move(windows)) {}

  void Add(const model::Span& span, HostTime& time) {
    const std::vector<Window>& windows = set_.windows();
    while (next_ < windows.size() && windows[next_].end <= span.start) ++next_;
    if (next_ == windows.size() || span.end() <= windows[next_].start) return;
    while (!open_.empty() && open_.back().first <= span.start) open_.pop_back();
    // A span that outlasts its caller is clipped, so that no time is counted twice.
    const Nanos end = open_.empty() ? span.end() : std::min(span.end(), open_.back().first);
    // Most spans end before the next window, which saves the binary search.
    const Window& first = windows[next_];
    const Nanos within =
        end <= first.end ? model::Overlap(span.start, end, first.start, first.end) : set_.Within(span.start, end);
    time.self += within;
    ++time.calls;
    if (open_.empty() || open_.back().second != &time) time.total += within;
    if (!open_.empty()) open_.back().second->self -= within;
    open_.emplace_back(end, &time);
  }

 private:
  WindowSet set_;
  std::size_t next_ = 0;                           // The first window that has not ended.
  std::vector<std::pair<Nanos, HostTime*>> open_;  // The enclosing spans, each with its end.
};

std::vector<std::vector<HostTime>> SelfTimes(const model::Trace& trace, std::span<const std::vector<Window>> sets,
                                             bool by_frame) {
  std::map<Row, std::vector<std::vector<Window>>> by_thread;
  for (std::size_t set = 0; set < sets.size(); ++set) {
    for (const Window& window : sets[set])
      by_thread.try_emplace(window.thread, sets.size()).first->second[set].push_back(window);
  }
  std::map<model::NameId, std::vector<HostTime>> times;  // For each listed name, one entry for each set.
  model::PerName<HostTime*> known;
  const auto times_of = [&](model::NameId name) {
    return known.Get(name, [&] {
      const bool listed =
          by_frame ? KindOfFrame(trace[name]) == FrameKind::kOwn : KindOfOperator(trace[name]) == FrameKind::kOperator;
      return listed ? times.try_emplace(name, sets.size()).first->second.data() : nullptr;
    });
  };
  for (auto& [thread, own] : by_thread) {
    std::vector<SelfTimer> timers(std::make_move_iterator(own.begin()), std::make_move_iterator(own.end()));
    const auto add = [&](const auto& spans) {
      for (const model::Span& span : spans) {
        HostTime* time = times_of(span.name);
        if (time == nullptr) continue;
        for (SelfTimer& timer : timers) timer.Add(span, *time++);
      }
    };
    if (by_frame) {
      add(trace.threads[thread].frames);
    } else {
      add(trace.threads[thread].operators);
    }
  }
  std::vector<std::vector<HostTime>> lists(sets.size());
  for (std::size_t set = 0; set < sets.size(); ++set) {
    for (const auto& [name, each] : times) {
      if (each[set].self <= 0) continue;
      lists[set].emplace_back(each[set]).location = by_frame ? Location(trace[name]) : std::string(trace[name]);
    }
    std::sort(lists[set].begin(), lists[set].end(), [](const HostTime& a, const HostTime& b) {
      return std::tie(b.self, a.location) < std::tie(a.self, b.location);
    });
  }
  return lists;
}

}  // namespace

Window LateWindow(const Timeline& timeline, const Gap& gap) {
  const Nanos start = timeline.StartOf(gap) - timeline.clock_skew;
  return {timeline.call_threads[timeline.trace->gpu[gap.next].call], start, start + gap.late};
}

Window HostWindow(const Timeline& timeline, const Gap& gap) {
  Window window = LateWindow(timeline, gap);
  window.start += timeline.IdleOf(gap).sync;
  return window;
}

WindowSet::WindowSet(std::vector<Window> windows) : windows_(std::move(windows)) {
  std::sort(windows_.begin(), windows_.end(), [](const Window& a, const Window& b) { return a.start < b.start; });
  earlier_.reserve(windows_.size());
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
  return HostTimeInEach(timeline, {&windows, 1}).front();
}

std::vector<std::vector<HostTime>> HostTimeInEach(const Timeline& timeline, std::span<const std::vector<Window>> sets) {
  return SelfTimes(*timeline.trace, sets, timeline.trace->has_stacks());
}

std::vector<HostTime> OperatorTimeIn(const Timeline& timeline, const std::vector<Window>& windows) {
  return SelfTimes(*timeline.trace, {&windows, 1}, false).front();
}

}  // namespace stepscope::timeline
