#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "base/core/error.h"
#include "base/core/files.h"
#include "monitor/history/folder.h"
#include "monitor/history/reader.h"
#include "monitor/history/times.h"
#include "monitor/history/writer.h"
#include "tests/support/paths.h"

namespace stepscope::history {
namespace {

constexpr std::int64_t kStart = 1'800'000'000, kDay = 86'400;

// A reading each `every` seconds, in which the queue is 9 on the minute.
void Record(Writer& writer, Run& run, std::int64_t from, std::int64_t to, std::int64_t every) {
  for (std::int64_t hour = from; hour < to; hour += 3600) {
    std::vector<Row> rows;
    for (std::int64_t second = hour; second < hour + 3600; second += every) {
      Row& row = rows.emplace_back(Row{second});
      row.figures[kOutputTokens] = second % 10 == 0 ? 100.5 : 200.5;
      row.figures[kWaiting] = second % 60 == 0 ? 9 : 0;
    }
    run.last_ns = rows.back().second * kSecond;
    writer.Write(run, rows, {});
  }
}

TEST(History, GetsCoarserWithAgeKeepsTheWorstAndEndsAfterAWeek) {
  const test::TemporaryFolder folder;
  Writer writer(folder.path());
  history::Run run{.start_ns = kStart * kSecond};
  Record(writer, run, kStart, kStart + 3600, 5);
  Record(writer, run, kStart + 2 * kDay, kStart + 2 * kDay + 3600, 5);
  Reader reader(folder.path());
  const FigureRows old = reader.Figures(kStart * kSecond, (kStart + 59) * kSecond, 1000);
  ASSERT_EQ(old.step_s, 10);
  const Row& first = old.rows.at(run.id).front();
  EXPECT_EQ(first.figures[kOutputTokens], 150.5);
  EXPECT_EQ(first.figures[kWaiting], 9);
  EXPECT_EQ(first.figures[kGpuBusy], std::nullopt);
  EXPECT_EQ(reader.Figures(run.last_ns - 60 * kSecond, run.last_ns, 1000).step_s, 1);

  Record(writer, run, kStart + 8 * kDay, kStart + 8 * kDay + 3600, 60);
  EXPECT_TRUE(reader.Figures(0, (kStart + kDay) * kSecond, 10).rows.empty());
  EXPECT_FALSE(reader.Figures(0, (kStart + 3 * kDay) * kSecond, 10).rows.empty());
}

TEST(History, KeepsItsSizeByGivingUpTheOldest) {
  constexpr std::int64_t kMost = 300'000;
  const test::TemporaryFolder folder;
  Writer writer(folder.path(), kMost);
  history::Run run;
  Record(writer, run, kStart, kStart + kDay, 5);
  EXPECT_LT(std::filesystem::file_size(folder.path() / kDatabaseName), 1.5 * kMost);
  EXPECT_FALSE(Reader(folder.path()).Figures(run.last_ns - 3600 * kSecond, run.last_ns, 10).rows.empty());
}

TEST(History, LeavesAnotherVersionAndOtherFoldersAlone) {
  const test::TemporaryFolder folder;
  { const Writer writer(folder.path()); }
  const std::string old = MakeIncidentFolder(folder.path(), {.code = "stalled", .start_ns = kStart * kSecond});
  MakeFolders(folder.path() / kIncidentsName / "0 my notes");
  PruneIncidents(folder.path(), 0);
  EXPECT_FALSE(exists(folder.path() / kIncidentsName / old));
  EXPECT_TRUE(exists(folder.path() / kIncidentsName / "0 my notes"));

  sqlite::Database(folder.path() / kDatabaseName, "", sqlite::Database::Use::kWriteShared)
      .Execute("PRAGMA user_version = 2");
  const std::string before = ReadFile(folder.path() / kDatabaseName);
  EXPECT_THROW(Writer(folder.path()), InputError);
  EXPECT_THROW(Reader(folder.path()), InputError);
  EXPECT_EQ(ReadFile(folder.path() / kDatabaseName), before);
}

TEST(ParseTime, TakesTimesAsPeopleTypeThem) {
  setenv("TZ", "EST5", 1);
  tzset();
  const Nanos now = ParseTime("2026-12-29T15:00:00Z", 0, "");
  for (const auto& [text, expected] : {std::pair("03:00", "2026-12-29 03:00:00"),
                                       {"3 AM", "2026-12-29 03:00:00"},
                                       {"23:30", "2026-12-28 23:30:00"},
                                       {"yesterday 3:05", "2026-12-28 03:05:00"},
                                       {"2026-12-01", "2026-12-01 00:00:00"},
                                       {"2026-12-29 09:00+01:00", "2026-12-29 03:00:00"},
                                       {"2h", "2026-12-29 08:00:00"},
                                       {"-1h30m", "2026-12-29 08:30:00"},
                                       {"5 min ago", "2026-12-29 09:55:00"},
                                       {"now", "2026-12-29 10:00:00"},
                                       {"1798556400", "2026-12-29 10:00:00"},
                                       {"1798556400000000000", "2026-12-29 10:00:00"}})
    EXPECT_EQ(FormatTime(ParseTime(text, now, "")), expected) << text;
  for (const char* bad : {"", "3", "25:00", "2026-02-30", "soon", "13pm", "12/29/2026"})
    EXPECT_THROW(ParseTime(bad, now, ""), InputError) << bad;

  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const auto time = static_cast<Nanos>(kStart + random() % kStart) * kSecond;
    EXPECT_EQ(ParseTime(FormatTime(time), now, ""), time);
  }
  unsetenv("TZ");
}

TEST(ParseRange, EachEndTakesItsDateFromTheOther) {
  setenv("TZ", "EST5EDT,M3.2.0,M11.1.0", 1);
  tzset();
  const auto at = [](const char* now, const char* from, const char* to) {
    const TimeRange range = ParseRange(from, to, ParseTime(now, 0, ""));
    return FormatRange(*range.from_ns, *range.to_ns);
  };
  EXPECT_EQ(at("2026-11-02 03:10", "02:45", "03:30"), "2026-11-02 02:45:00 to 2026-11-02 03:30:00 EST");
  EXPECT_EQ(at("2026-11-03 09:00", "23:30", "00:15"), "2026-11-02 23:30:00 to 2026-11-03 00:15:00 EST");
  EXPECT_EQ(at("2026-11-02 09:00", "2026-10-31 01:45", "03:30"), "2026-10-31 01:45:00 to 2026-10-31 03:30:00 EDT");
  EXPECT_EQ(at("2026-11-02 09:00", "01:45", "2026-10-31 03:30"), "2026-10-31 01:45:00 to 2026-10-31 03:30:00 EDT");
  EXPECT_EQ(at("2026-11-02 09:00", "2026-10-31", "2026-10-31"), "2026-10-31 00:00:00 to 2026-10-31 23:59:59 EDT");
  EXPECT_EQ(at("2026-11-02 09:00", "yesterday", "yesterday"), "2026-11-01 00:00:00 EDT to 2026-11-01 23:59:59 EST");
  EXPECT_THROW(at("2026-11-02 09:00", "1h", "2h"), InputError);
  unsetenv("TZ");
}

}  // namespace
}  // namespace stepscope::history
