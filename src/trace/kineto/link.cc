#include "trace/kineto/link.h"

#include <algorithm>
#include <tuple>

#include "base/core/statistics.h"
#include "trace/model/calls.h"

namespace stepscope::kineto {
namespace {

constexpr Nanos kDay = 86'400 * kSecond;

template <typename Visit>
void ForEachList(UnlinkedTrace& rank, Visit visit) {
  visit(rank.gpu);
  visit(rank.calls);
  for (model::Thread& thread : rank.trace.threads) {
    visit(thread.frames);
    visit(thread.operators);
    visit(thread.annotations);
  }
}

Nanos TypicalStart(UnlinkedTrace& rank) {
  std::vector<Nanos> sample;
  ForEachList(rank, [&](const auto& spans) {
    for (std::size_t i = 0; i < spans.size(); i += spans.size() / 256 + 1) {
      if (spans[i].start != 0) sample.push_back(spans[i].start);
    }
  });
  // An actual start, where a median of two would lie between them.
  if (sample.size() % 2 == 0 && !sample.empty()) sample.push_back(*std::max_element(sample.begin(), sample.end()));
  return Median(std::move(sample));
}

template <typename T>
std::vector<T> Drain(std::deque<T>& from) {
  std::vector<T> to;
  to.reserve(from.size());
  for (; !from.empty(); from.pop_front()) to.push_back(from.front());
  return to;
}

void LinkLaunches(UnlinkedTrace& rank) {
  model::Trace& trace = rank.trace;
  const std::vector<model::CallKind> kinds = model::KindsOfCalls(trace);
  std::vector<std::pair<std::int64_t, model::Row>> by_correlation;
  for (model::Row row = 0; row < trace.calls.size(); ++row) {
    if (trace.calls[row].correlation != model::kNoId) by_correlation.emplace_back(trace.calls[row].correlation, row);
  }
  if (!std::is_sorted(by_correlation.begin(), by_correlation.end())) {
    std::sort(by_correlation.begin(), by_correlation.end());
  }
  for (model::GpuEvent& event : trace.gpu) {
    const auto first = std::lower_bound(by_correlation.begin(), by_correlation.end(), std::pair(event.correlation, 0U));
    if (first == by_correlation.end() || first->first != event.correlation) continue;
    // Ids repeat where recordings were joined: take the last launch before the event.
    auto chosen = std::partition_point(first + 1, by_correlation.end(), [&](const auto& entry) {
      return entry.first == event.correlation && trace.calls[entry.second].start <= event.start;
    });
    --chosen;
    if (chosen != first && kinds[chosen->second] == model::CallKind::kOther) --chosen;
    event.call = chosen->second;
    model::Call& call = trace.calls[event.call];
    ++call.gpu_events;
    if (event.collective != model::kNoRow || event.kind != model::GpuKind::kKernel) continue;
    const auto record = rank.collective_of_operator.find(call.external_id);
    if (record != rank.collective_of_operator.end()) event.collective = record->second;
  }
}

// Rows were given as threads, streams and collectives came up, which depends on the events' order and the chunks.
void Renumber(UnlinkedTrace& rank) {
  model::Trace& trace = rank.trace;
  const auto reorder = [](const auto& rows_by_key, auto& table) {
    std::vector<model::Row> new_rows(table.size());
    std::remove_reference_t<decltype(table)> ordered;
    ordered.reserve(table.size());
    for (const auto& [key, row] : rows_by_key) {
      new_rows[row] = static_cast<model::Row>(ordered.size());
      ordered.push_back(std::move(table[row]));
    }
    table.swap(ordered);
    return new_rows;
  };
  const std::vector<model::Row> threads = reorder(rank.thread_rows, trace.threads);
  const std::vector<model::Row> streams = reorder(rank.stream_rows, trace.streams);
  for (model::Call& call : trace.calls) call.thread = threads[call.thread];
  std::vector<model::Collective> used;
  std::vector<model::Row> collectives(trace.collectives.size(), model::kNoRow);
  for (model::GpuEvent& event : trace.gpu) {
    event.stream = streams[event.stream];
    if (event.collective == model::kNoRow) continue;
    model::Row& row = collectives[event.collective];
    if (row == model::kNoRow) {
      row = static_cast<model::Row>(used.size());
      used.push_back(trace.collectives[event.collective]);
    }
    event.collective = row;
  }
  trace.collectives = std::move(used);
}

void GuessVendor(model::Trace& trace) {
  std::string& vendor = trace.metadata.vendor;
  if (!vendor.empty() || trace.calls.empty()) return;
  const std::string_view call = trace[trace.calls.front().name];
  if (call.starts_with("hip")) vendor = "amd";
  if (call.starts_with("cu")) vendor = "nvidia";
}

}  // namespace

std::int64_t OrderAndLink(UnlinkedTrace& rank) {
  const Nanos typical = TypicalStart(rank);
  // A start of 0 is the profiler's "not known", unless the trace was shifted to begin there.
  const auto misplaced = [&](const model::Span& span) {
    return span.start == 0 ? typical > 600 * kSecond : std::abs(span.start - typical) > kDay;
  };
  const auto outer_first = [](const model::Span& a, const model::Span& b) {
    return std::tie(a.start, b.duration) < std::tie(b.start, a.duration);
  };
  std::int64_t dropped = 0;
  ForEachList(rank, [&](auto& spans) {
    dropped += static_cast<std::int64_t>(std::erase_if(spans, misplaced));
    // Few are out of place, as a rule only spans that start together; so sort just the stretch that holds them.
    auto from = spans.begin();
    while ((from = std::is_sorted_until(from, spans.end(), outer_first)) != spans.end()) {
      const auto place = std::upper_bound(spans.begin(), from, *from, outer_first);
      if (from - place > 16) {
        std::stable_sort(spans.begin(), spans.end(), outer_first);
        break;
      }
      std::rotate(place, from, from + 1);
    }
  });
  rank.trace.gpu = Drain(rank.gpu);
  rank.trace.calls = Drain(rank.calls);
  LinkLaunches(rank);
  Renumber(rank);
  GuessVendor(rank.trace);
  return dropped;
}

}  // namespace stepscope::kineto
