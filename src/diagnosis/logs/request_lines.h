#pragma once

#include <optional>

#include "diagnosis/logs/record.h"
#include "diagnosis/requests/table.h"

namespace stepscope::logs {

// Adds a row to a server's table of requests for each line that the engine logs at a request's end. One object reads
// one start of the server. The lines do not say when the first token came.
class RequestLines {
 public:
  explicit RequestLines(requests::Table& table) : table_(table) {}

  // `written` is the engine's own time of the line, in any zone, or 0. The true time is up to `resolution` later.
  void Add(const Record& record, Nanos written, Nanos resolution);
  void NotePreemption() { has_preempted_ = true; }

 private:
  requests::Table& table_;
  std::optional<Nanos> shift_;  // Keeps a clock that began again from overlapping an earlier start's requests.
  bool has_preempted_ = false;
};

}  // namespace stepscope::logs
