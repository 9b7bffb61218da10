#include "trace/kineto/event_parser.h"

#include <utility>

namespace stepscope::kineto {

std::size_t LastEventBoundary(std::string_view text) {
  for (std::size_t brace = text.size(); brace > 0 && (brace = text.rfind('}', brace - 1)) != text.npos;) {
    const std::size_t next = SkipSeparators(text, brace + 1);
    if (LooksLikeEventStart(text, next)) return brace + 1;
  }
  return 0;
}

ParseEnd ParseEvents(std::string_view text, bool last, Layouts& layouts, Batch& batch) {
  TolerantParser tolerant(text, last, batch);
  for (std::size_t at = 0;;) {
    at = layouts.Read(text, at, batch);
    if (layouts.Learn(text, at)) {
      const std::size_t learnt_at = std::exchange(at, layouts.Read(text, at, batch));
      if (at > learnt_at) continue;
    }
    const std::size_t previous_end = std::exchange(at, SkipSeparators(text, at));
    // Trailing separators stay unconsumed, so that an endless run of them hits the limit on an event's size.
    if (at == text.size()) return {last ? at : previous_end, false};
    if (text[at] == ']') return {at + 1, true};
    if (!tolerant.Advance(at)) return {at, false};
  }
}

}  // namespace stepscope::kineto
