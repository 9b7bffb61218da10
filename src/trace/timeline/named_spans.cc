#include "trace/timeline/named_spans.h"

#include <algorithm>

namespace stepscope::timeline {

std::vector<Window> SpansMatching(const model::Trace& trace, const Pattern& pattern, SpanSearch search) {
  if (pattern.empty()) return {};
  std::vector<char> matches(trace.names->size());
  std::ranges::transform(trace.names->all(), matches.begin(), [&](auto name) { return pattern.FoundIn(name); });
  std::vector<Window> found;
  if (std::ranges::count(matches, 1) == 0) return found;
  for (Row thread = 0; thread < trace.threads.size(); ++thread) {
    if (search.thread != kNoRow && search.thread != thread) continue;
    const auto add = [&](const auto& spans) {
      for (const model::Span& span : spans) {
        if (matches[Index(span.name)] != 0) found.push_back({thread, span.start, span.end()});
      }
    };
    add(trace.threads[thread].frames);
    add(trace.threads[thread].annotations);
    if (search.operators) add(trace.threads[thread].operators);
  }
  KeepOutermost(found);
  return found;
}

Row MainThread(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  std::vector<std::pair<std::size_t, std::size_t>> work(trace.threads.size());
  for (Row call = 0; call < trace.calls.size(); ++call) {
    work[timeline.call_threads[call]].first += trace.calls[call].gpu_events;
  }
  for (Row thread = 0; thread < work.size(); ++thread) work[thread].second = trace.threads[thread].operators.size();
  const auto busiest = std::ranges::max_element(work);
  return busiest == work.end() || busiest->first + busiest->second == 0 ? kNoRow
                                                                        : static_cast<Row>(busiest - work.begin());
}

std::string_view FindName(const model::Trace& trace, const Pattern& pattern) {
  const auto found = std::ranges::find_if(trace.names->all(), [&](auto name) { return pattern.FoundIn(name); });
  return found == trace.names->all().end() ? "" : *found;
}

}  // namespace stepscope::timeline
