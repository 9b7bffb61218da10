#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "base/core/parallel.h"
#include "base/core/statistics.h"
#include "trace/model/finish.h"

namespace stepscope::model {
namespace {

constexpr Nanos kDay = 86'400 * kSecond;
// A recording that starts within this time after 0 was shifted to start at 0, so a start of 0 is valid in it.
constexpr Nanos kMaxShiftedStart = 600 * kSecond;
constexpr std::size_t kSamplesOfList = 256, kLargeList = 500'000;
// Most lists are almost sorted, so a misplaced span is moved back by itself. If it is further out of place than this,
// the whole list is sorted.
constexpr std::ptrdiff_t kMaxMoveDistance = 16;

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
  // Keep the count odd, so that the median is an actual start and not a time between two distant ones.
  if (sample.size() % 2 == 0 && !sample.empty()) sample.push_back(*std::max_element(sample.begin(), sample.end()));
  return Median(std::move(sample));
}

bool OuterFirst(const Span& a, const Span& b) {
  return a.start < b.start || (a.start == b.start && a.duration > b.duration);
}

// Sorts host spans, which are too many to copy. It sorts small keys instead, and then moves each span once.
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

// A profiler writes whole buffers, each of which is sorted, so GPU events and calls arrive as a few long sorted runs.
// This merges the runs stably, and frees `spans`.
template <typename T>
std::vector<T> MergeRuns(std::deque<T> spans) {  // NOLINT(performance-unnecessary-value-param)
  struct Run {
    Span first;
    std::size_t row, end;
  };
  const auto later = [](const Run& a, const Run& b) {
    return OuterFirst(b.first, a.first) || (!OuterFirst(a.first, b.first) && b.row < a.row);
  };
  std::vector<Run> runs;  // The runs that have not begun. After sorting, the earliest is last.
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
    const bool is_new = begun.empty() || (!runs.empty() && later(begun.front(), runs.back()));
    if (!is_new) std::pop_heap(begun.begin(), begun.end(), later);
    Run run = (is_new ? runs : begun).back();
    (is_new ? runs : begun).pop_back();
    const auto is_earliest = [&] {
      return (runs.empty() || later(runs.back(), run)) && (begun.empty() || later(begun.front(), run));
    };
    auto next = spans.cbegin() + static_cast<std::ptrdiff_t>(run.row);
    do {
      merged.push_back(*next++);
      if (++run.row < run.end) run.first = *next;
    } while (run.row < run.end && is_earliest());
    if (run.row == run.end) continue;
    begun.push_back(run);
    std::push_heap(begun.begin(), begun.end(), later);
  }
  return merged;
}

// Drops the spans that start over a day from `typical`, and returns their number. The profiler writes 0 for an unknown
// start.
template <typename Spans>
std::int64_t DropMisplaced(Spans& ordered, Nanos typical) {
  const auto misplaced = [typical](const Span& span) {
    return span.start == 0 ? typical > kMaxShiftedStart : std::abs(span.start - typical) > kDay;
  };
  // The list is sorted, so its ends show whether any span is misplaced.
  const bool all_in_place =
      ordered.empty() || (ordered.front().start > 0 && !misplaced(ordered.front()) && !misplaced(ordered.back()));
  return all_in_place ? 0 : static_cast<std::int64_t>(std::erase_if(ordered, misplaced));
}

template <typename T>
std::int64_t SortAndDropMisplaced(std::deque<T>& spans, Nanos typical) {
  const auto outer_first = [](const Span& a, const Span& b) { return OuterFirst(a, b); };
  for (auto from = spans.begin(); (from = std::is_sorted_until(from, spans.end(), outer_first)) != spans.end();) {
    const auto nearest = from - std::min(from - spans.begin(), kMaxMoveDistance + 1);
    const auto place = std::upper_bound(nearest, from, *from, outer_first);
    if (from - place > kMaxMoveDistance) {
      SortStably(spans);
      break;
    }
    std::rotate(place, from, from + 1);
  }
  return DropMisplaced(spans, typical);
}

}  // namespace

std::int64_t OrderEvents(Trace& trace, std::deque<Call>& calls, std::deque<GpuEvent>& gpu, int threads) {
  const Nanos typical = TypicalStart(trace, calls, gpu);
  std::atomic<std::int64_t> dropped = 0;
  // Two large lists are copied one after the other, and freed memory is returned in between, to limit the peak.
  const bool both_are_large = std::min(calls.size(), gpu.size()) > kLargeList;
  InParallel(both_are_large ? 1 : threads,
             {[&] {
                for (Thread& thread : trace.threads) {
                  dropped += SortAndDropMisplaced(thread.frames, typical) +
                             SortAndDropMisplaced(thread.operators, typical) +
                             SortAndDropMisplaced(thread.annotations, typical);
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

}  // namespace stepscope::model
