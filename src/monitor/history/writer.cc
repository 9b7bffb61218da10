#include "monitor/history/writer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <string>
#include <vector>

#include "monitor/history/ageing.h"

namespace stepscope::history {
namespace {

constexpr Nanos kAgeEvery = 600 * kSecond, kCheckEvery = 3600 * kSecond;

std::filesystem::path CreateDatabaseFile(const std::filesystem::path& folder) {
  MakePrivateFolder(folder);
  std::filesystem::path file = folder / kDatabaseName;
  // SQLite would create a file that others can read. Any failure here is reported when the file is opened.
  mknod(file.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
  return file;
}

}  // namespace

Writer::Writer(const std::filesystem::path& folder, std::int64_t max_bytes)
    : folder_(folder),
      max_bytes_(max_bytes),
      database_(CreateDatabaseFile(folder), folder / kDatabaseName, sqlite::Database::Use::kWriteShared),
      file_(IdentityOf(folder / kDatabaseName)) {
  // A write-ahead log would be damaged by two hosts that share a home folder.
  database_.Execute(
      "PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = 1000000; PRAGMA synchronous = NORMAL; PRAGMA "
      "cache_size = 64; BEGIN IMMEDIATE");
  if (IsNew(database_, folder / kDatabaseName)) MakeTables(database_);
  database_.Execute("CREATE TABLE IF NOT EXISTS ages (run INTEGER PRIMARY KEY, recorded_ns INTEGER); COMMIT");
}

bool Writer::IsInPlace() const { return IdentityOf(folder_ / kDatabaseName) == file_; }

bool Writer::Contains(const Run& run) {
  return sqlite::Statement(database_, "SELECT 1 FROM runs WHERE id = ? AND start_ns = ?")
      .With(run.id, run.start_ns)
      .Next();
}

void Writer::Write(Run& run, std::span<const Row> rows, std::span<const Incident> incidents) {
  const auto known = [](std::int64_t number) { return number == 0 ? std::nullopt : std::optional(number); };
  database_.Execute("BEGIN IMMEDIATE");
  const Nanos previous = database_.Number("SELECT last_ns FROM runs WHERE id = " + std::to_string(run.id));
  const Nanos elapsed = previous == 0 ? 0 : std::max<Nanos>(run.last_ns - previous, 0);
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
  CountRecordedTime(database_, id, elapsed);
  const bool ages = (until_ageing_ -= elapsed) <= 0;
  const std::vector<std::string> expired = ages ? AgeRecords(database_, max_bytes_) : std::vector<std::string>();
  database_.Execute("COMMIT");
  run.id = id;
  if (ages) {
    until_ageing_ = kAgeEvery;
    for (const std::string& name : expired) RemoveEvidence(folder_, name);
  }
  // A write touches few of the file's pages, so it can succeed in a file that can no longer be read.
  until_check_ -= elapsed;
  if (until_check_ > 0) return;
  until_check_ = kCheckEvery;
  if (sqlite::Statement check(database_, "PRAGMA quick_check(1)"); check.Next() && check.Text(0) != "ok")
    throw sqlite::Damaged(folder_ / kDatabaseName, "some of its pages cannot be read");
}

}  // namespace stepscope::history
