// The history under wrong clocks and damaged files.
#include "monitor/history/run_recorder.h"

#include <gmock/gmock.h>

#include <fstream>

#include "base/core/files.h"
#include "monitor/history/folder.h"
#include "monitor/history/history_report.h"
#include "tests/support/paths.h"

namespace stepscope::history {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr Nanos kToday = 1'800'000'000 * kSecond, kOneDay = 86'400 * kSecond;

// A wrapper whose clocks the test sets.
class FakeWrapper {
 public:
  FakeWrapper(const std::filesystem::path& folder, Nanos start)
      : folder_(folder), now_(start), recording_(folder, {.start_ns = start}) {}

  void Pass(Nanos time, Nanos clock_step = 0) {
    now_ += time;
    rows_.emplace_back(Row{now_ / kSecond}).figures[kRunning] = 1;
    recording_.Write({.now_ns = now_, .clock_step_ns = clock_step, .rows = rows_, .incidents = incidents_});
  }

  // Returns the folder of its evidence.
  std::filesystem::path Stall() {
    const int number = static_cast<int>(incidents_.size()) + 1;
    Incident& incident = incidents_.emplace_back(
        Incident{.number = number, .code = "stalled", .start_ns = now_, .end_ns = now_ + kSecond});
    incident.folder = MakeIncidentFolder(folder_, incident);
    return folder_ / kIncidentsName / incident.folder;
  }

  const std::string& repair() const { return recording_.repair(); }

 private:
  std::filesystem::path folder_;
  Nanos now_;
  RunRecorder recording_;
  std::vector<Row> rows_;
  std::vector<Incident> incidents_;
};

class RecordingTest : public testing::Test {
 protected:
  const std::filesystem::path& folder() const { return folder_.path(); }
  std::filesystem::path file() const { return folder() / kDatabaseName; }
  std::vector<Incident> Incidents() const { return Reader(folder()).Incidents(0, INT64_MAX); }
  Json Report(Nanos now) const {
    Reader reader(folder());
    return HistoryReport(reader, {}, now).ToPage();
  }
  std::filesystem::path RecordAStall(Nanos start) const {
    FakeWrapper wrapper(folder(), start);
    std::filesystem::path evidence = wrapper.Stall();
    wrapper.Pass(5 * kSecond);
    return evidence;
  }

 private:
  test::TemporaryFolder folder_;
};

TEST_F(RecordingTest, AWrongClockAtTheStartDeletesNothing) {
  std::vector<std::filesystem::path> evidence;
  for (const Nanos start : {kToday, kToday + 8 * kOneDay, kToday - 3650 * kOneDay, kToday + 60 * kSecond})
    evidence.push_back(RecordAStall(start));
  EXPECT_THAT(Incidents(), SizeIs(4));
  for (const std::filesystem::path& each : evidence) EXPECT_TRUE(exists(each));
  const Json report = Report(kToday + kOneDay);
  EXPECT_EQ(report["from_ns"], kToday);
  EXPECT_THAT(report["series"], SizeIs(2));
  EXPECT_EQ(report["warnings"][0]["code"], "figures_left_out");
}

TEST_F(RecordingTest, AStepOfTheClockIsFollowedAndDeletesNothing) {
  FakeWrapper wrapper(folder(), kToday);
  wrapper.Stall();
  wrapper.Pass(10 * kSecond);
  wrapper.Stall();
  for (int i = 0; i < 3; ++i) wrapper.Pass(600 * kSecond, 30 * kOneDay);
  wrapper.Pass(10 * kSecond);
  const std::vector<Incident> incidents = Incidents();
  ASSERT_THAT(incidents, SizeIs(2));
  EXPECT_EQ(incidents[0].start_ns, kToday);
  EXPECT_EQ(incidents[1].start_ns, kToday + 30 * kOneDay + 10 * kSecond);
  const std::vector<history::Run> runs = Reader(folder()).Runs(0, kToday + kOneDay);
  ASSERT_THAT(runs, SizeIs(2));
  EXPECT_THAT(runs[0].exit, HasSubstr("the clock was set forward by 30 d"));
  EXPECT_EQ(runs[1].last_ns, kToday + 1820 * kSecond);
}

TEST_F(RecordingTest, AWeekOfRecordingRemovesARunAndReplicasCountOnce) {
  const std::filesystem::path evidence = RecordAStall(kToday);
  FakeWrapper first(folder(), kToday), second(folder(), kToday);
  const auto record = [&](int days) {
    for (int day = 0; day < days; ++day) {
      for (FakeWrapper* wrapper : {&first, &second}) wrapper->Pass(kOneDay);
    }
  };
  record(6);
  EXPECT_TRUE(exists(evidence));
  record(3);
  EXPECT_FALSE(exists(evidence));
  EXPECT_THAT(Incidents(), SizeIs(0));
  EXPECT_THAT(Reader(folder()).Runs(0, INT64_MAX), SizeIs(2));
}

TEST_F(RecordingTest, EvidenceMakesRoomInTheOrderThatItWasTaken) {
  const std::filesystem::path earlier = RecordAStall(kToday), later = RecordAStall(kToday - 100 * kOneDay);
  for (const std::filesystem::path& each : {earlier, later})
    WriteFileAtomically(each / kConsoleName, std::string(600, 'x'));
  PruneIncidents(folder(), 1000);
  EXPECT_FALSE(exists(earlier));
  EXPECT_TRUE(exists(later));
}

TEST_F(RecordingTest, AFileThatIsDamagedAtTheStartIsSetAside) {
  const std::filesystem::path evidence = RecordAStall(kToday);
  resize_file(file(), 9000);
  const std::string damaged = ReadFile(file());
  FakeWrapper wrapper(folder(), kToday + kOneDay);
  wrapper.Stall();
  wrapper.Pass(kSecond);
  EXPECT_THAT(wrapper.repair(), HasSubstr("history.db.damaged-1"));
  EXPECT_EQ(ReadFile(folder() / "history.db.damaged-1"), damaged);
  EXPECT_TRUE(exists(evidence));
  EXPECT_THAT(Incidents(), SizeIs(1));
  EXPECT_EQ(Report(kToday + kOneDay)["warnings"][0]["code"], "history_damaged");
}

TEST_F(RecordingTest, TwoWrappersGoOnInOneNewFileAfterDamage) {
  FakeWrapper first(folder(), kToday), second(folder(), kToday + kSecond);
  for (FakeWrapper* wrapper : {&first, &second}) {
    wrapper->Stall();
    wrapper->Pass(kSecond);
  }
  std::fstream(file(), std::ios::in | std::ios::out) << std::string(5000, 'x');
  for (FakeWrapper* wrapper : {&first, &second}) {
    wrapper->Pass(kSecond);
    EXPECT_THAT(wrapper->repair(), HasSubstr("recording goes on"));
  }
  EXPECT_THAT(DamagedDatabases(folder()), SizeIs(1));
  EXPECT_THAT(Incidents(), SizeIs(2));
}

TEST_F(RecordingTest, WhatCouldNotBeWrittenIsWrittenLater) {
  FakeWrapper wrapper(folder(), kToday);
  wrapper.Stall();
  MakeFolders(file());
  EXPECT_THROW(wrapper.Pass(kSecond), Error);
  std::filesystem::remove(file());
  wrapper.Pass(kSecond);
  EXPECT_THAT(Incidents(), SizeIs(1));
  EXPECT_THAT(Reader(folder()).Figures(kToday, kToday + 9 * kSecond, 99).rows.at(1), SizeIs(2));
}

TEST_F(RecordingTest, AHistoryOfVersionOneOpensWholeAndIsFilteredAsItIsShown) {
  std::filesystem::copy(test::SourcePath("tests/data/history_0.1.0"), folder(),
                        std::filesystem::copy_options::recursive);
  const Json before = Report(kToday);
  ASSERT_THAT(before["incidents"], SizeIs(2));
  EXPECT_THAT(before["series"].dump(), HasSubstr("output_tokens_per_second"));
  for (const Json& incident : before["incidents"]) {
    EXPECT_EQ(incident["details"]["schema"], "stepscope.evidence/1");
    EXPECT_THAT(incident["console"].dump(), HasSubstr("Input should be a valid string"));
  }
  EXPECT_THAT(ReadFile(file()), HasSubstr("SECRET"));
  EXPECT_THAT(before.dump(), testing::Not(HasSubstr("SECRET")));

  RecordAStall(kToday + 400 * kOneDay);
  Json after = Report(kToday)["incidents"];
  after.erase(2);
  EXPECT_EQ(after, before["incidents"]);
}

}  // namespace
}  // namespace stepscope::history
