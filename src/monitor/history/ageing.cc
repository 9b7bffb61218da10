#include "monitor/history/ageing.h"

#include <fmt/core.h>

#include "monitor/history/folder.h"

namespace stepscope::history {
namespace {

constexpr std::int64_t kDetailedSeconds = 86'400, kOlderStep = 10, kStepToMakeRoom = 3600, kMaxIncidents = 10'000;

class Pruner {
 public:
  explicit Pruner(sqlite::Database& database) : database_(database) {
    sqlite::Statement row(database,
                          "SELECT id, start_ns, last_ns, (SELECT max(recorded_ns) FROM ages) - recorded_ns "
                          "FROM runs JOIN ages ON id = run");
    while (row.Next())
      runs_.push_back({row.Integer(0), row.Integer(1) / kSecond, row.Integer(2) / kSecond, row.Integer(3) / kSecond});
  }

  void MergeRows(std::int64_t older_than) {
    for (const AgedRun& run : runs_) {
      const std::string rows = run.RowsOlderThan(older_than);
      if (rows.empty()) continue;
      database_.Execute(
          fmt::format("REPLACE INTO older SELECT second / {0} * {0}, run, sum(seconds), {1} FROM recent WHERE {2} "
                      "GROUP BY 1, 2; DELETE FROM recent WHERE {2}",
                      kOlderStep, Aggregates(), rows));
    }
  }

  void Remove(std::int64_t older_than) {
    for (const AgedRun& run : runs_) {
      const std::string rows = run.RowsOlderThan(older_than);
      if (rows.empty()) continue;
      database_.Execute("DELETE FROM older WHERE " + rows);
      const bool whole_run = run.age > older_than;
      RemoveIncidents(whole_run ? fmt::format("run = {}", run.id)
                                : fmt::format("run = {} AND end_ns / {} < {}", run.id, kSecond, run.Limit(older_than)));
      if (whole_run)
        database_.Execute(fmt::format("DELETE FROM runs WHERE id = {0}; DELETE FROM ages WHERE run = {0}", run.id));
    }
    RemoveIncidents(
        fmt::format("rowid <= (SELECT rowid FROM incidents ORDER BY 1 DESC LIMIT 1 OFFSET {})", kMaxIncidents));
  }

  std::int64_t Bytes() {
    return (database_.Number("PRAGMA page_count") - database_.Number("PRAGMA freelist_count")) *
           database_.Number("PRAGMA page_size");
  }

  const std::vector<std::string>& folders() const { return folders_; }

 private:
  // Times are in seconds. A run's age is that of its latest record.
  struct AgedRun {
    std::int64_t id = 0, start = 0, last = 0, age = 0;

    // Returns the time before which rows are that old, by the run's own clock and rounded down to a merged row.
    std::int64_t Limit(std::int64_t older_than) const {
      return (age > older_than ? last + kOlderStep : last + age - older_than) / kOlderStep * kOlderStep;
    }
    // Returns an SQL condition, or "" if the run has no such rows.
    std::string RowsOlderThan(std::int64_t seconds) const {
      if (Limit(seconds) <= start) return "";
      return fmt::format("second >= {} AND second < {} AND run = {}", start - kOlderStep, Limit(seconds), id);
    }
  };

  void RemoveIncidents(const std::string& condition) {
    for (sqlite::Statement row(database_, "SELECT folder FROM incidents WHERE " + condition); row.Next();)
      folders_.emplace_back(row.Text(0));
    database_.Execute("DELETE FROM incidents WHERE " + condition);
  }

  sqlite::Database& database_;
  std::vector<AgedRun> runs_;
  std::vector<std::string> folders_;
};

}  // namespace

void CountRecordedTime(sqlite::Database& database, std::int64_t run, Nanos since_previous) {
  // Runs that record at the same time each reach the same total, so their time counts once.
  sqlite::Statement(database,
                    "REPLACE INTO ages SELECT ?1, max(total, coalesce((SELECT recorded_ns FROM ages WHERE run = ?1) + "
                    "?2, 0)) FROM (SELECT coalesce(max(recorded_ns), 0) AS total FROM ages)")
      .With(run, since_previous)
      .Next();
}

std::vector<std::string> AgeRecords(sqlite::Database& database, std::int64_t max_bytes) {
  database.Execute("INSERT OR IGNORE INTO ages SELECT id, (SELECT max(recorded_ns) FROM ages) FROM runs");
  Pruner pruner(database);
  std::int64_t detailed = kDetailedSeconds, kept = kKeptFor / kSecond;
  pruner.MergeRows(detailed);
  pruner.Remove(kept);
  // If many servers share one folder, they first lose detail, and then their oldest days.
  while (pruner.Bytes() > max_bytes && (detailed -= kStepToMakeRoom) > 0) pruner.MergeRows(detailed);
  while (pruner.Bytes() > max_bytes && (kept -= kStepToMakeRoom) > 0) pruner.Remove(kept);
  return pruner.folders();
}

}  // namespace stepscope::history
