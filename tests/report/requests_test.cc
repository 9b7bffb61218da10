#include <set>

#include "base/core/error.h"
#include "tests/report/fixture.h"
#include "tests/report/query.h"

namespace stepscope::exporter {
namespace {

using testing::ElementsAre;

constexpr Nanos kLoadStart = 1'800'000'000 * kSecond;

// Each request takes a second, and one is sent after each `interval`.
Load SteadyLoad(int count, Nanos interval, Nanos start_ns = kLoadStart) {
  Load load{.path = "result.jsonl"};
  load.table = {.start_ns = start_ns, .from_client = true};
  for (int i = 0; i < count; ++i) {
    const Nanos sent = i * interval;
    load.table.requests.push_back(
        {.id = std::to_string(i + 1), .sent = sent, .first_token = sent + kMillisecond, .end = sent + kSecond});
  }
  return load;
}

class ExportedRequests : public ExportTest {
 protected:
  std::string ExportLoads(const std::string& name, const std::vector<Load>& loads, const Selection& selection = {}) {
    Progress progress;
    summary_ =
        Export({}, TestCatalog(), {name.ends_with(".db") ? Format::kSqlite : Format::kPerfetto, selection, Path(name)},
               progress, [&](const auto&, Warnings&) { return loads; });
    return Path(name);
  }

  // Returns the number of requests in a Perfetto export, and the number of their lanes.
  static std::pair<int, int> CountRequestsAndLanes(const std::string& file) {
    int requests = 0;
    std::set<Json> lanes;
    for (const Json trace = ParseJson(ReadFile(file)); const Json& event : trace["traceEvents"]) {
      if (TextAt(event, "cat") != "request") continue;
      ++requests;
      lanes.insert(event["tid"]);
    }
    return {requests, static_cast<int>(lanes.size())};
  }
};

TEST_F(ExportedRequests, SpansAddUpAndLoadsShareTheWallClockIfTheyHaveIt) {
  const std::string file = ExportLoads(
      "out.db", {SteadyLoad(2, kSecond, kLoadStart + 5 * kSecond), SteadyLoad(1, kSecond), SteadyLoad(1, kSecond, 0)});
  EXPECT_THAT(Query(file, "SELECT load, id, same_clock, start_ns, input_tokens FROM requests JOIN loads USING (load)"),
              ElementsAre("1|1|1|5000001000|NULL", "1|2|1|6000001000|NULL", "2|1|1|1000|NULL", "3|1|0|1000|NULL"));
  EXPECT_THAT(Query(file,
                    "SELECT sum(s.duration_ns) = r.duration_ns AND min(s.start_ns) = r.start_ns FROM requests r "
                    "JOIN request_spans s USING (request) GROUP BY request"),
              ElementsAre("1", "1", "1", "1"));
  EXPECT_THAT(Query(file, "SELECT code FROM warnings; PRAGMA foreign_key_check"), ElementsAre("clocks_differ"));
}

TEST_F(ExportedRequests, LanesAreReused) {
  EXPECT_EQ(CountRequestsAndLanes(ExportLoads("out.json", {SteadyLoad(500, 300 * kMillisecond)})), std::pair(500, 4));
  EXPECT_THAT(summary_.warnings, testing::IsEmpty());
}

TEST_F(ExportedRequests, RequestsBeyondTheLastLaneAreReported) {
  EXPECT_EQ(CountRequestsAndLanes(ExportLoads("out.json", {SteadyLoad(4100, 0)})), std::pair(4096, 4096));
  EXPECT_THAT(summary_.warnings, ElementsAre(testing::Field(&Warning::count, 4)));
}

TEST_F(ExportedRequests, NothingToExportOrSelectIsAnError) {
  EXPECT_THROW(ExportLoads("out.db", {}), InputError);
  EXPECT_THROW(ExportLoads("out.db", {SteadyLoad(1, 0)}, {.steps = Numbers("1")}), InputError);
}

}  // namespace
}  // namespace stepscope::exporter
