// Keeps a history small without trusting the clock.
//
// A record's age is the time that Stepscope has spent recording into this history since the record was made. The table
// `ages` holds that running total as it stood at each run's latest record, and the times within a run come from a
// monotonic clock. A wrong date therefore makes nothing old, and a history that nobody writes to does not age. Runs
// that are missing from the table, as those of version 0.1.0 are, start to age when they are first seen.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/sqlite/database.h"
#include "monitor/history/records.h"

namespace stepscope::history {

// Adds the time since the run's previous record to the total. Call it in the transaction that writes the run.
void CountRecordedTime(sqlite::Database& database, std::int64_t run, Nanos since_previous);

// Merges old rows and removes the oldest, and does so sooner if the file would exceed `max_bytes`. SQLite reuses the
// space, so the file stops growing. Returns the evidence folders of the incidents that it removed.
std::vector<std::string> AgeRecords(sqlite::Database& database, std::int64_t max_bytes);

}  // namespace stepscope::history
