#include "monitor/history/writer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "monitor/history/folder.h"

namespace stepscope::history {
namespace {

constexpr std::int64_t kRecentSeconds = 86'400, kOlderStep = 10, kAgeEvery = 600;

std::filesystem::path MadeFile(const std::filesystem::path& folder) {
  MakeOwnFolder(folder);
  std::filesystem::path file = folder / kDatabaseName;
  // SQLite would let others read it. Opening it reports any failure.
  mknod(file.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
  return file;
}

}  // namespace

Writer::Writer(const std::filesystem::path& folder, std::int64_t most_bytes)
    : folder_(folder),
      most_bytes_(most_bytes),
      database_(MadeFile(folder), folder / kDatabaseName, sqlite::Database::Use::kWriteShared) {
  // A write-ahead log would be damaged by two hosts that share a home folder.
  database_.Execute(
      "PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = 1000000; PRAGMA synchronous = NORMAL; PRAGMA "
      "cache_size = 64; BEGIN IMMEDIATE");
  if (IsNew(database_, folder / kDatabaseName)) MakeTables(database_);
  database_.Execute("COMMIT");
}

void Writer::Write(Run& run, std::span<const Row> rows, std::span<const Incident> incidents) {
  const auto known = [](std::int64_t number) { return number == 0 ? std::nullopt : std::optional(number); };
  database_.Execute("BEGIN IMMEDIATE");
  sqlite::Statement(database_, "REPLACE INTO runs VALUES (?,?,?,?,?,?,?)")
      .With(known(run.id), run.host, run.engine, run.command, run.start_ns, run.last_ns, run.exit)
      .Next();
  const std::int64_t id = run.id != 0 ? run.id : database_.Number("SELECT last_insert_rowid()");
  sqlite::Statement add(database_, "REPLACE INTO recent VALUES (?,?,1," + sqlite::Placeholders(kFigureCount) + ")");
  for (const Row& row : rows) {
    add.With(row.second, id);
    for (int place = 3; const std::optional<double>& figure : row.figures) add.Bind(place++, figure);
    add.Next();
  }
  for (const Incident& each : incidents) {
    sqlite::Statement(database_, "REPLACE INTO incidents VALUES (?,?,?,?,?,?,?,?,?,?)")
        .With(id, each.number, each.code, each.severity, each.title, each.evidence, each.action, each.start_ns,
              known(each.end_ns), each.folder)
        .Next();
  }
  const std::int64_t now = run.last_ns / kSecond;
  const bool ages = now >= next_ageing_;
  if (ages) Age(now);
  database_.Execute("COMMIT");
  run.id = id;
  if (!ages) return;
  next_ageing_ = now + kAgeEvery;
  PruneIncidents(folder_, run.last_ns);
}

std::int64_t Writer::Bytes() {
  return (database_.Number("PRAGMA page_count") - database_.Number("PRAGMA freelist_count")) *
         database_.Number("PRAGMA page_size");
}

void Writer::Coarsen(std::int64_t before) {
  database_.Execute(
      fmt::format("REPLACE INTO older SELECT second / {0} * {0}, run, sum(seconds), {1} FROM recent WHERE second < {2} "
                  "GROUP BY 1, 2;"
                  "DELETE FROM recent WHERE second < {2}",
                  kOlderStep, Aggregates(), before / kOlderStep * kOlderStep));
}

// The pages that it frees are used again, so the file stops growing.
void Writer::Age(std::int64_t now) {
  constexpr std::int64_t kHour = 3600, kMostIncidents = 10'000;
  std::int64_t recent_from = now - kRecentSeconds, kept_from = now - kKeptFor / kSecond;
  const auto forget = [&] {
    database_.Execute(
        fmt::format("DELETE FROM older WHERE second < {0};"
                    "DELETE FROM incidents WHERE coalesce(end_ns, (SELECT last_ns FROM runs WHERE id = run)) < {0} * "
                    "{1} OR start_ns < (SELECT start_ns FROM incidents ORDER BY 1 DESC LIMIT 1 OFFSET {2});"
                    "DELETE FROM runs WHERE last_ns < {0} * {1}",
                    kept_from, kSecond, kMostIncidents));
  };
  Coarsen(recent_from);
  forget();
  // Many servers in one folder give up their detail first, and then their oldest days.
  while (Bytes() > most_bytes_ && (recent_from += kHour) < now) Coarsen(recent_from);
  while (Bytes() > most_bytes_ && (kept_from += kHour) < now) forget();
}

}  // namespace stepscope::history
