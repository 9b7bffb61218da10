#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/core/pattern.h"
#include "trace/timeline/host_time.h"

namespace stepscope::timeline {

struct SpanSearch {
  Row thread = kNoRow;     // kNoRow searches all threads.
  bool operators = false;  // Whether to search operators as well as frames and annotations.
};

// Returns the outermost spans whose names match, sorted and disjoint.
std::vector<Window> SpansMatching(const model::Trace& trace, const Pattern& pattern, SpanSearch search = {});

// Sorts spans by start, and drops each one that starts inside an earlier one.
template <typename T>
void KeepOutermost(std::vector<T>& spans) {
  std::ranges::stable_sort(spans, kOuterFirst);
  const auto inside = [](const T& outer, const T& next) { return next.start < outer.end; };
  spans.erase(std::unique(spans.begin(), spans.end(), inside), spans.end());
}

// Returns the thread that launches the most GPU events, or else has the most operators, or else kNoRow.
Row MainThread(const Timeline& timeline);

// Returns the first of the trace's names that matches, or an empty string.
std::string_view FindName(const model::Trace& trace, const Pattern& pattern);

}  // namespace stepscope::timeline
