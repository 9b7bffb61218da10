// How a history stays small without trusting the clock.
//
// A record's age is the time for which Stepscope has recorded into this history since. The table `ages` holds that
// running total as it stood at each run's latest record, and within a run, times come from a clock that never steps. So
// a wrong date makes nothing old, and a history that nobody writes to does not age. Version 0.1.0 ignores the table,
// and its runs start to age when they are first seen.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/sqlite/database.h"
#include "monitor/history/records.h"

namespace stepscope::history {

// Adds the time since the run's previous record to the total. Call it in the transaction that writes the run.
void CountRecordedTime(sqlite::Database& database, std::int64_t run, Nanos since_previous);

// Makes old rows coarser and removes the oldest, sooner where the file would pass `most_bytes`. The pages that this
// frees are used again, so the file stops growing. Returns the evidence folders of the incidents that it removed.
std::vector<std::string> AgeRecords(sqlite::Database& database, std::int64_t most_bytes);

}  // namespace stepscope::history
