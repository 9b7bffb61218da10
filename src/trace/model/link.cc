#include "trace/model/link.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <set>
#include <utility>
#include <vector>

#include "base/core/parallel.h"
#include "base/core/statistics.h"
#include "trace/model/calls.h"

namespace stepscope::model {
namespace {

constexpr Nanos kDay = 86'400 * kSecond;
// A recording that starts this soon after 0 was shifted to begin there.
constexpr Nanos kLatestShiftedStart = 600 * kSecond;
constexpr std::size_t kSamplesOfList = 256, kLargeList = 500'000;
// Few spans are out of place, as a rule only those that start together. One that is further out has its list sorted.
constexpr std::ptrdiff_t kFurthestMove = 16;

template <typename Spans>
void SampleStarts(const Spans& spans, std::vector<Nanos>& sample) {
  for (std::size_t i = 0; i < spans.size(); i += spans.size() / kSamplesOfList + 1) {
    if (spans[i].start != 0) sample.push_back(spans[i].start);
  }
}

Nanos TypicalStart(const Trace& trace, const std::deque<Call>& calls, const std::deque<GpuEvent>& gpu) {
  std::vector<Nanos> sample;
  SampleStarts(gpu, sample);
  SampleStarts(calls, sample);
  for (const Thread& thread : trace.threads) {
    SampleStarts(thread.frames, sample);
    SampleStarts(thread.operators, sample);
    SampleStarts(thread.annotations, sample);
  }
  // An actual start, where a median of two would lie between them.
  if (sample.size() % 2 == 0 && !sample.empty()) sample.push_back(*std::max_element(sample.begin(), sample.end()));
  return Median(std::move(sample));
}

bool OuterFirst(const Span& a, const Span& b) {
  return a.start < b.start || (a.start == b.start && a.duration > b.duration);
}

// For the host's spans, which are too many to copy: keys are sorted in their place, and then each is moved once.
template <typename Spans>
void SortStably(Spans& spans) {
  struct Key {
    Nanos start;
    std::size_t row;
  };
  std::vector<Key> keys;
  keys.reserve(spans.size());
  for (const Span& span : spans) keys.push_back({span.start, keys.size()});
  std::stable_sort(keys.begin(), keys.end(), [&](const Key& a, const Key& b) {
    return a.start != b.start ? a.start < b.start : OuterFirst(spans[a.row], spans[b.row]);
  });
  for (std::size_t first = 0; first < keys.size(); ++first) {
    const auto displaced = spans[first];
    std::size_t row = first;
    for (; keys[row].row != first; row = std::exchange(keys[row].row, row)) spans[row] = spans[keys[row].row];
    spans[row] = displaced;
    keys[row].row = row;
  }
}

// A profiler writes whole buffers, each in order, so device work and calls come as a few long runs. This merges them,
// stably, and frees `spans`.
template <typename T>
std::vector<T> MergeRuns(std::deque<T> spans) {  // NOLINT(performance-unnecessary-value-param)
  struct Run {
    Span first;
    std::size_t row, end;
  };
  const auto later = [](const Run& a, const Run& b) {
    return OuterFirst(b.first, a.first) || (!OuterFirst(a.first, b.first) && b.row < a.row);
  };
  std::vector<Run> runs;  // Not yet begun; once sorted, the earliest is last.
  const Span* previous = nullptr;
  for (std::size_t row = 0; const Span& span : spans) {
    if (previous == nullptr || OuterFirst(span, *previous)) runs.push_back({span, row, row});
    runs.back().end = ++row;
    previous = &span;
  }
  std::sort(runs.begin(), runs.end(), later);

  std::vector<T> merged;
  merged.reserve(spans.size());
  std::vector<Run> begun;  // Few runs overlap, so this heap stays small.
  while (!runs.empty() || !begun.empty()) {
    const bool fresh = begun.empty() || (!runs.empty() && later(begun.front(), runs.back()));
    if (!fresh) std::pop_heap(begun.begin(), begun.end(), later);
    Run run = (fresh ? runs : begun).back();
    (fresh ? runs : begun).pop_back();
    const auto leads = [&] {
      return (runs.empty() || later(runs.back(), run)) && (begun.empty() || later(begun.front(), run));
    };
    auto next = spans.cbegin() + static_cast<std::ptrdiff_t>(run.row);
    do {
      merged.push_back(*next++);
      if (++run.row < run.end) run.first = *next;
    } while (run.row < run.end && leads());
    if (run.row == run.end) continue;
    begun.push_back(run);
    std::push_heap(begun.begin(), begun.end(), later);
  }
  return merged;
}

// A start of 0 is the profiler's "not known". Returns how many it dropped.
template <typename Spans>
std::int64_t DropMisplaced(Spans& ordered, Nanos typical) {
  const auto misplaced = [typical](const Span& span) {
    return span.start == 0 ? typical > kLatestShiftedStart : std::abs(span.start - typical) > kDay;
  };
  // The ends of an ordered list tell whether another pass over it is needed.
  const bool all_in_place =
      ordered.empty() || (ordered.front().start > 0 && !misplaced(ordered.front()) && !misplaced(ordered.back()));
  return all_in_place ? 0 : static_cast<std::int64_t>(std::erase_if(ordered, misplaced));
}

template <typename T>
std::int64_t Order(std::deque<T>& spans, Nanos typical) {
  const auto outer_first = [](const Span& a, const Span& b) { return OuterFirst(a, b); };
  for (auto from = spans.begin(); (from = std::is_sorted_until(from, spans.end(), outer_first)) != spans.end();) {
    const auto nearest = from - std::min(from - spans.begin(), kFurthestMove + 1);
    const auto place = std::upper_bound(nearest, from, *from, outer_first);
    if (from - place > kFurthestMove) {
      SortStably(spans);
      break;
    }
    std::rotate(place, from, from + 1);
  }
  return DropMisplaced(spans, typical);
}

// A correlation id of 0 is the profiler's "not known".
bool IsId(std::int64_t correlation) { return correlation != kNoId && correlation != 0; }

class Linker {
 public:
  explicit Linker(Trace& trace) : trace_(trace), kinds_(KindsOfCalls(trace)) {
    by_id_.reserve(trace.calls.size());
    for (Row row = 0; row < trace.calls.size(); ++row) {
      if (IsId(trace.calls[row].correlation)) by_id_.emplace_back(trace.calls[row].correlation, row);
    }
    if (!std::is_sorted(by_id_.begin(), by_id_.end())) std::sort(by_id_.begin(), by_id_.end());
  }

  void Link() {
    std::vector<Row> latest(trace_.streams.size(), kNoRow);
    bool any_without_id = false;
    auto first = by_id_.cbegin();
    for (GpuEvent& event : trace_.gpu) {
      any_without_id |= !IsId(event.correlation);
      // A graph's kernels share their launch, so the last answer often holds.
      if (first == by_id_.end() || first->first != event.correlation) {
        first = std::lower_bound(by_id_.cbegin(), by_id_.cend(), std::pair(event.correlation, 0U));
      }
      if (first == by_id_.end() || first->first != event.correlation) continue;
      Tie(event, latest[event.stream] = Choose(first, event, latest[event.stream]));
    }
    if (any_without_id) LinkByOrder();
  }

 private:
  using Entries = std::vector<std::pair<std::int64_t, Row>>;

  void Tie(GpuEvent& event, Row call) {
    event.call = call;
    ++trace_.calls[call].gpu_events;
  }

  // Of the calls with the event's id, which begin at `first`. `latest` launched the event before it on its stream.
  Row Choose(Entries::const_iterator first, const GpuEvent& event, Row latest) const {
    const auto launched_before = [&](const Entries::value_type& entry) {
      return entry.first == event.correlation && trace_.calls[entry.second].start <= event.start;
    };
    if (first + 1 == by_id_.end() || !launched_before(first[1])) return first->second;
    // Ids repeat where recordings were joined: take the last launch before the event.
    auto last = std::partition_point(first + 1, by_id_.end(), launched_before) - 1;
    if (kinds_[last->second] == CallKind::kOther) --last;
    if (kinds_[last->second] != CallKind::kKernelLaunch) return last->second;
    // Launches that share an id may all be queued at once. A stream runs them in order.
    const auto next = std::partition_point(first, last, [&](const Entries::value_type& entry) {
      return latest != kNoRow && trace_.calls[entry.second].start < trace_.calls[latest].end();
    });
    const bool free = kinds_[next->second] == CallKind::kKernelLaunch && trace_.calls[next->second].gpu_events == 0;
    return (free ? next : last)->second;
  }

  // A kernel without an id gets the first launch without a kernel that was made after that of the event before it on
  // its stream, and before it started. ROCm records its collectives so.
  void LinkByOrder() {
    std::set<Row> free;
    Nanos taken_until = INT64_MIN;  // A driver's launch may lie inside the runtime's.
    for (Row row = 0; row < trace_.calls.size(); ++row) {
      const Call& call = trace_.calls[row];
      if (kinds_[row] != CallKind::kKernelLaunch) continue;
      if (call.gpu_events == 0 && call.end() > taken_until) free.insert(free.end(), row);
      taken_until = std::max(taken_until, call.end());
    }
    std::vector<Row> from(trace_.streams.size(), 0);
    for (GpuEvent& event : trace_.gpu) {
      if (!IsId(event.correlation) && event.kind == GpuKind::kKernel) {
        const auto next = free.lower_bound(from[event.stream]);
        if (next == free.end() || !MayHaveLaunched(trace_.calls[*next], event)) continue;
        Tie(event, *next);
        free.erase(next);
      }
      if (event.call != kNoRow) from[event.stream] = event.call;
    }
  }

  static bool MayHaveLaunched(const Call& call, const GpuEvent& event) {
    return call.start <= event.start && (call.kernel == NameId::kNone || call.kernel == event.name);
  }

  Trace& trace_;
  const std::vector<CallKind> kinds_;
  Entries by_id_;
};

}  // namespace

std::int64_t OrderEvents(Trace& trace, std::deque<Call>& calls, std::deque<GpuEvent>& gpu, int threads) {
  const Nanos typical = TypicalStart(trace, calls, gpu);
  std::atomic<std::int64_t> dropped = 0;
  // Then they are copied one after the other, and what each frees in the middle of the heap is given back.
  const bool both_are_large = std::min(calls.size(), gpu.size()) > kLargeList;
  InParallel(both_are_large ? 1 : threads,
             {[&] {
                for (Thread& thread : trace.threads) {
                  dropped += Order(thread.frames, typical) + Order(thread.operators, typical) +
                             Order(thread.annotations, typical);
                }
              },
              [&] { dropped += DropMisplaced(trace.gpu = MergeRuns(std::move(gpu)), typical); },
              [&] {
                if (both_are_large) malloc_trim(0);
                dropped += DropMisplaced(trace.calls = MergeRuns(std::move(calls)), typical);
              }});
  if (both_are_large) malloc_trim(0);
  return dropped;
}

void LinkLaunches(Trace& trace, const std::map<std::int64_t, Row>& collective_of_operator) {
  Linker(trace).Link();
  for (GpuEvent& event : trace.gpu) {
    if (collective_of_operator.empty()) break;
    if (event.call == kNoRow || event.collective != kNoRow || event.kind != GpuKind::kKernel) continue;
    const auto record = collective_of_operator.find(trace.calls[event.call].external_id);
    if (record != collective_of_operator.end()) event.collective = record->second;
  }
}

}  // namespace stepscope::model
