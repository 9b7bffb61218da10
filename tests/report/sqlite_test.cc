#include "base/core/text.h"
#include "tests/report/fixture.h"
#include "tests/report/query.h"

namespace stepscope::exporter {
namespace {

using testing::ElementsAre;

class Sqlite : public ExportTest {
 protected:
  std::string ExportRun(const Selection& selection = {}) {
    const std::string run = WriteRun({.layers = synth::Layers(2), .tensor = 2, .blocking_syncs = {{}}});
    return ExportTo("run.db", {.paths = {run}}, selection);
  }
};

TEST_F(Sqlite, HoldsEveryGpuEventOfEveryRank) {
  const std::string file = ExportRun();
  for (const synth::RankTrace& rank : truth_) {
    const std::string where = " WHERE rank = " + std::to_string(rank.rank);
    const std::string totals = std::to_string(rank.truth.gpu.events) + "|" + std::to_string(rank.truth.gpu.total_ns);
    EXPECT_THAT(Query(file, "SELECT count(*), sum(duration_ns) FROM gpu_events" + where), ElementsAre(totals));
    EXPECT_THAT(Query(file, "SELECT sum(gpu_events), sum(total_ns) FROM steps" + where), ElementsAre(totals));
  }
  EXPECT_THAT(Query(file, "SELECT rank, engine, tp FROM ranks"), ElementsAre("0|sglang|0", "1|sglang|1"));
  EXPECT_THAT(Query(file, "PRAGMA user_version; SELECT value FROM meta WHERE key = 'schema'"),
              ElementsAre("2", "stepscope.export/2"));
  EXPECT_THAT(Query(file, "PRAGMA foreign_key_check; PRAGMA integrity_check"), ElementsAre("ok"));
}

TEST_F(Sqlite, KernelsJoinTheirLaunchesAndOperators) {
  const std::string file = ExportRun({.steps = Numbers("0-1"), .ranks = Numbers("1")});
  EXPECT_THAT(Query(file, "SELECT DISTINCT rank, step, stage FROM gpu_events ORDER BY step"),
              ElementsAre("1|0|prefill", "1|1|decode"));
  EXPECT_THAT(Query(file,
                    "SELECT DISTINCT (g.correlation, g.step) IS (l.correlation, l.step) FROM gpu_events g "
                    "LEFT JOIN launches l ON l.id = launch_id"),
              ElementsAre("1"));
  EXPECT_THAT(
      Query(file,
            "SELECT DISTINCT o.name = g.operator, json_valid(o.input_dims) FROM gpu_events g JOIN launches l ON "
            "l.id = launch_id LEFT JOIN operators o ON o.id = operator_id WHERE category = 'gemm' AND NOT in_graph"),
      ElementsAre("1|1"));
  EXPECT_THAT(Query(file,
                    "SELECT DISTINCT p.start_ns <= o.start_ns AND o.start_ns + o.duration_ns <= p.start_ns + "
                    "p.duration_ns FROM operators o JOIN operators p ON p.id = o.parent_id"),
              ElementsAre("1"));
}

TEST_F(Sqlite, NamesStayTextAndTheUnknownIsNull) {
  const std::string trace =
      WriteTrace(R"({"ph":"X","cat":"kernel","name":"x'); DROP TABLE ranks; --","pid":0,"tid":7,"ts":5,"dur":1.001})");
  EXPECT_THAT(Query(ExportTo("odd.db", {.paths = {trace}}),
                    "SELECT name, duration_ns, start_ns - shift_ns, launch_id, location, engine FROM gpu_events JOIN "
                    "ranks USING (trace)"),
              ElementsAre("x'); DROP TABLE ranks; --|1001|5000|NULL|NULL|NULL"));
}

// The queries about requests run in profiled_requests_test.py.
TEST_F(Sqlite, TheManualsQueriesRunAndItNamesEveryColumn) {
  const std::string file = ExportRun();
  const std::string manual = ReadFile(test::SourcePath("docs/reference/export.md"));
  int queries = 0;
  for (std::size_t at = 0; (at = manual.find("```sql\n", at)) < manual.find("## Requests"); ++queries) {
    at += 7;
    const std::string sql = manual.substr(at, manual.find("```", at) - at);
    EXPECT_THAT(Query(file, sql), testing::Not(testing::IsEmpty())) << sql;
  }
  EXPECT_GE(queries, 4);
  for (const std::string& name : Query(file,
                                       "SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c "
                                       "UNION SELECT name FROM sqlite_master WHERE type = 'table'")) {
    EXPECT_TRUE(Contains(manual, "`" + name + "`")) << name;
  }
}

TEST_F(Sqlite, TheQueriesOfVersionOneRunOnBothVersions) {
  const std::string queries = ReadFile(test::SourcePath("tests/data/export_v1_queries.sql"));
  for (const std::string& file : {ExportRun(), test::SourcePath("tests/app/pinned/released/export.db").string()}) {
    for (const std::string_view sql : Split(Trim(queries), ';')) {
      if (sql.empty()) continue;
      EXPECT_THAT(Query(file, std::string(sql)), testing::Not(testing::IsEmpty())) << file << sql;
    }
  }
}

}  // namespace
}  // namespace stepscope::exporter
