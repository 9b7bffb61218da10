#include "monitor/history/ageing.h"

#include <fmt/core.h>

#include "monitor/history/folder.h"

namespace stepscope::history {
namespace {

constexpr std::int64_t kDetailedSeconds = 86'400, kOlderStep = 10, kStepToMakeRoom = 3600, kMostIncidents = 10'000;

class Ager {
 public:
  explicit Ager(sqlite::Database& database) : database_(database) {
    sqlite::Statement row(database,
                          "SELECT id, start_ns, last_ns, (SELECT max(recorded_ns) FROM ages) - recorded_ns "
                          "FROM runs JOIN ages ON id = run");
    while (row.Next())
      runs_.push_back({row.Integer(0), row.Integer(1) / kSecond, row.Integer(2) / kSecond, row.Integer(3) / kSecond});
  }

  void Coarsen(std::int64_t older_than) {
    for (const AgedRun& run : runs_) {
      const std::string rows = run.RowsOlderThan(older_than);
      if (rows.empty()) continue;
      database_.Execute(
          fmt::format("REPLACE INTO older SELECT second / {0} * {0}, run, sum(seconds), {1} FROM recent WHERE {2} "
                      "GROUP BY 1, 2; DELETE FROM recent WHERE {2}",
                      kOlderStep, Aggregates(), rows));
    }
  }

  void Forget(std::int64_t older_than) {
    for (const AgedRun& run : runs_) {
      const std::string rows = run.RowsOlderThan(older_than);
      if (rows.empty()) continue;
      database_.Execute("DELETE FROM older WHERE " + rows);
      const bool whole_run = run.age > older_than;
      ForgetIncidents(whole_run ? fmt::format("run = {}", run.id)
                                : fmt::format("run = {} AND end_ns / {} < {}", run.id, kSecond, run.Limit(older_than)));
      if (whole_run)
        database_.Execute(fmt::format("DELETE FROM runs WHERE id = {0}; DELETE FROM ages WHERE run = {0}", run.id));
    }
    ForgetIncidents(
        fmt::format("rowid <= (SELECT rowid FROM incidents ORDER BY 1 DESC LIMIT 1 OFFSET {})", kMostIncidents));
  }

  std::int64_t Bytes() {
    return (database_.Number("PRAGMA page_count") - database_.Number("PRAGMA freelist_count")) *
           database_.Number("PRAGMA page_size");
  }

  const std::vector<std::string>& folders() const { return folders_; }

 private:
  // In seconds. Its age is that of its latest record.
  struct AgedRun {
    std::int64_t id = 0, start = 0, last = 0, age = 0;

    // By the run's own clock, and at the start of a coarse step.
    std::int64_t Limit(std::int64_t older_than) const {
      return (age > older_than ? last + kOlderStep : last + age - older_than) / kOlderStep * kOlderStep;
    }
    // A condition in SQL. Empty where it has no such rows.
    std::string RowsOlderThan(std::int64_t seconds) const {
      if (Limit(seconds) <= start) return "";
      return fmt::format("second >= {} AND second < {} AND run = {}", start - kOlderStep, Limit(seconds), id);
    }
  };

  void ForgetIncidents(const std::string& condition) {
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
  // Runs that record side by side each reach the same total, so their time counts once.
  sqlite::Statement(database,
                    "REPLACE INTO ages SELECT ?1, max(total, coalesce((SELECT recorded_ns FROM ages WHERE run = ?1) + "
                    "?2, 0)) FROM (SELECT coalesce(max(recorded_ns), 0) AS total FROM ages)")
      .With(run, since_previous)
      .Next();
}

std::vector<std::string> AgeRecords(sqlite::Database& database, std::int64_t most_bytes) {
  database.Execute("INSERT OR IGNORE INTO ages SELECT id, (SELECT max(recorded_ns) FROM ages) FROM runs");
  Ager ager(database);
  std::int64_t detailed = kDetailedSeconds, kept = kKeptFor / kSecond;
  ager.Coarsen(detailed);
  ager.Forget(kept);
  // Many servers in one folder give up their detail first, and then their oldest days.
  while (ager.Bytes() > most_bytes && (detailed -= kStepToMakeRoom) > 0) ager.Coarsen(detailed);
  while (ager.Bytes() > most_bytes && (kept -= kStepToMakeRoom) > 0) ager.Forget(kept);
  return ager.folders();
}

}  // namespace stepscope::history
