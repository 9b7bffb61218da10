#pragma once

#include <vector>

#include "base/core/pattern.h"
#include "trace/timeline/host_time.h"

namespace stepscope::timeline {

struct SpanSearch {
  Row thread = kNoRow;     // kNoRow: all of them.
  bool operators = false;  // Beside frames and annotations.
};

// The outermost spans whose names match. In order and disjoint.
std::vector<Window> SpansMatching(const model::Trace& trace, const Pattern& pattern, SpanSearch search = {});

// The thread that launches most GPU events; without any, the one with most operators. kNoRow where there is neither.
Row MainThread(const Timeline& timeline);

// The first of the trace's names that matches, or nothing.
std::string_view FindName(const model::Trace& trace, const Pattern& pattern);

}  // namespace stepscope::timeline
