#include "trace/timeline/named_spans.h"

#include <algorithm>
#include <tuple>

namespace stepscope::timeline {

std::vector<Window> SpansMatching(const model::Trace& trace, const Pattern& pattern, SpanSearch search) {
  if (pattern.empty()) return {};
  std::vector<char> matches(trace.names->size());
  for (std::size_t id = 0; id < matches.size(); ++id) {
    matches[id] = pattern.FoundIn(trace[static_cast<model::NameId>(id)]) ? 1 : 0;
  }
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
  std::stable_sort(found.begin(), found.end(), [](const Window& a, const Window& b) {
    return std::tie(a.start, b.end) < std::tie(b.start, a.end);
  });
  const auto inside = [](const Window& outer, const Window& next) { return next.start < outer.end; };
  found.erase(std::unique(found.begin(), found.end(), inside), found.end());
  return found;
}

Row MainThread(const Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  std::vector<std::pair<std::size_t, std::size_t>> work(trace.threads.size());
  for (Row call = 0; call < trace.calls.size(); ++call) {
    work[timeline.call_threads[call]].first += trace.calls[call].gpu_events;
  }
  for (Row thread = 0; thread < work.size(); ++thread) work[thread].second = trace.threads[thread].operators.size();
  const auto most = std::ranges::max_element(work);
  return most == work.end() || most->first + most->second == 0 ? kNoRow : static_cast<Row>(most - work.begin());
}

std::string_view FindName(const model::Trace& trace, const Pattern& pattern) {
  for (std::size_t id = 0; id < trace.names->size() && !pattern.empty(); ++id) {
    const std::string_view name = trace[static_cast<model::NameId>(id)];
    if (pattern.FoundIn(name)) return name;
  }
  return {};
}

}  // namespace stepscope::timeline
