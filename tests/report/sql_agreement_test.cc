// SQL on an export must give the figures that `triage` and `explain` print for the same input.
#include <fmt/core.h>

#include "base/core/statistics.h"
#include "tests/report/fixture.h"
#include "tests/report/query.h"

namespace stepscope::exporter {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Rows = std::vector<std::string>;

Json RunReport(const std::string& command, const std::string& path, Rows flags = {}) {
  flags.insert(flags.begin(), {command, path, "--format", "json", "--min-share", "0"});
  const test::Outcome outcome = test::RunStepscope(flags);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return Json::parse(outcome.out);
}

// Formats the fields of JSON objects as Query() formats rows.
Rows RowsOf(const Json& objects, std::initializer_list<const char*> keys) {
  Rows rows;
  for (const Json& object : objects) {
    Rows values;
    for (const char* key : keys) {
      const Json& value = object.at(key);
      values.push_back(value.is_string()    ? value.get<std::string>()
                       : value.is_boolean() ? std::to_string(int{value.get<bool>()})
                       : value.is_null()    ? "NULL"
                                            : value.dump());
    }
    rows.push_back(Join(values, "|"));
  }
  return rows;
}

std::string WhereStageIs(std::size_t trace, const Json& stage) {
  return fmt::format(" WHERE trace = {} AND stage = '{}'", trace, stage["stage"].get<std::string>());
}

void ExpectKernelTable(const std::string& file, std::size_t trace, const Json& stage) {
  const std::string events = " FROM gpu_events" + WhereStageIs(trace, stage) +
                             (stage["outside_steps"] == true ? " AND step IS NULL" : " AND step IS NOT NULL");
  EXPECT_EQ(Query(file, "SELECT name, label, category, count(*), sum(own_ns), sum(duration_ns)" + events +
                            " GROUP BY name ORDER BY sum(own_ns) DESC, name"),
            RowsOf(stage["kernels"], {"name", "label", "category", "launches", "own_ns", "total_ns"}));
  Rows roles;
  for (const Json& kernel : stage["kernels"]) {
    for (const std::string& role : RowsOf(kernel["roles"], {"role", "launches", "own_ns"})) {
      roles.push_back(kernel["name"].get<std::string>() + "|" + role);
    }
  }
  EXPECT_THAT(Query(file, "SELECT name, role, count(*), sum(own_ns)" + events + " AND role NOT NULL GROUP BY 1, 2"),
              testing::UnorderedElementsAreArray(roles));
}

void ExpectStagePeriod(const std::string& file, std::size_t trace, const Json& stage) {
  EXPECT_EQ(Query(file, "SELECT ifnull(steps, 0), period_ns FROM stages" + WhereStageIs(trace, stage)),
            RowsOf(Json::array({stage}), {"steps", "period_ns"}));
}

void ExpectFindings(const std::string& file, const Json& findings) {
  EXPECT_EQ(
      Query(file,
            "SELECT server, stage, kind, title, evidence, action, saving_ns, unconfirmed, may_cost_accuracy, kernels "
            "FROM findings ORDER BY position"),
      RowsOf(findings, {"server", "stage", "kind", "title", "evidence", "action", "saving_ns", "unconfirmed",
                        "may_cost_accuracy", "kernels"}));
  const Rows gains = Query(file, "SELECT gain FROM findings ORDER BY position");
  ASSERT_EQ(gains.size(), findings.size());
  for (std::size_t i = 0; i < gains.size(); ++i) {
    if (findings[i]["gain"].is_null()) {
      EXPECT_EQ(gains[i], "NULL");
    } else {
      EXPECT_NEAR(std::stod(gains[i]), findings[i]["gain"], 1e-12);
    }
  }
}

class SqlAgreement : public ExportTest {
 protected:
  // Returns the export's file.
  std::string ExpectTriagesFigures(const std::string& path) {
    SCOPED_TRACE(path);
    std::string file = ExportTo("run.db", {.paths = {path}});
    const Json triage = RunReport("triage", path);
    EXPECT_EQ(Query(file, "SELECT server, rank, path FROM ranks ORDER BY trace"),
              RowsOf(triage["traces"], {"server", "rank", "path"}));
    for (std::size_t trace = 0; trace < triage["traces"].size(); ++trace) {
      for (const Json& stage : triage["traces"][trace]["stages"]) {
        ExpectKernelTable(file, trace, stage);
        if (stage["outside_steps"] == false) ExpectStagePeriod(file, trace, stage);
      }
    }
    ExpectFindings(file, triage["findings"]);
    EXPECT_EQ(Query(file, "SELECT trace FROM findings ORDER BY position"), RowsOf(triage["findings"], {"trace"}));
    return file;
  }

  std::string WriteBusyRun() {
    return WriteRun({.layers = synth::Layers(4, {synth::LayerKind::kDense, synth::LayerKind::kMoe}),
                     .early_launch = true,
                     .schedule_stream = true,
                     .side_stream = true,
                     .tensor = 2,
                     .stragglers = {{.rank = 1}},
                     .host_stalls = {{.rank = 1}},
                     .model_config = true});
  }
};

TEST_F(SqlAgreement, AKernelThatOnlyWaitsRanksLastInTheManualsFirstQuery) {
  const std::string file = ExpectTriagesFigures(test::SourcePath("tests/data/cases/waits_on_its_predecessor.json"));
  const std::string manual = ReadFile(test::SourcePath("docs/reference/export.md"));
  const std::size_t start = manual.find("```sql\n") + 7;
  const Rows rows = Query(file, manual.substr(start, manual.find("```", start) - start));
  ASSERT_EQ(rows.size(), 6);
  EXPECT_THAT(rows.front(), testing::StartsWith("all_reduce_one_shot"));
  EXPECT_THAT(Lower(rows.back()), testing::AllOf(testing::HasSubstr("rmsnorm"), testing::EndsWith("|0.01")));
}

TEST_F(SqlAgreement, SeveralRanksAndStreams) {
  const std::string run = WriteBusyRun();
  const std::string file = ExpectTriagesFigures(run);
  EXPECT_THAT(Query(file,
                    "SELECT count(DISTINCT rank), count(DISTINCT stream) > 1, sum(own_ns) < sum(duration_ns), "
                    "(SELECT count(*) > 0 FROM findings) FROM gpu_events"),
              ElementsAre("2|1|1|1"));
  const Json explain = RunReport("explain", run, {"--only", "steps"});
  for (std::size_t trace = 0; trace < explain["traces"].size(); ++trace) {
    EXPECT_EQ(Query(file, fmt::format("SELECT step, stage, period_ns FROM steps WHERE trace = {} ORDER BY 1", trace)),
              RowsOf(explain["traces"][trace]["steps"], {"index", "stage", "period_ns"}));
  }
}

TEST_F(SqlAgreement, TwoServersRanksAreToldApart) {
  WriteRun({.layers = synth::Layers(2), .steps = synth::Steps(3, 0), .tensor = 2}, "both/prefill");
  WriteRun({.seed = 2, .layers = synth::Layers(2), .steps = synth::Steps(0, 3), .graph = false, .tensor = 2},
           "both/decode");
  const std::string file = ExpectTriagesFigures(Path("both"));
  EXPECT_EQ(summary_.servers, 2);
  EXPECT_EQ(summary_.ranks, 4);
  EXPECT_EQ(summary_.steps, 6);
  EXPECT_THAT([&] { ExportTo("none.db", {.paths = {Path("both")}}, {.stages = {engines::Stage::kMixed}}); },
              testing::Throws<std::exception>(
                  testing::Property(&std::exception::what, testing::HasSubstr("no step matches --stage."))));
  EXPECT_THAT(Query(file, "SELECT server, stage FROM stages JOIN ranks USING (trace, rank) WHERE rank = 0 ORDER BY 1"),
              ElementsAre("decode|decode", "prefill|prefill"));
  EXPECT_THAT(
      ReadFile(ExportTo("both.json", {.paths = {Path("both")}})),
      testing::AllOf(testing::HasSubstr("GPU 0 of server prefill"), testing::HasSubstr("GPU 0 of server decode")));
}

TEST_F(SqlAgreement, PublicTraces) {
  SKIP_WITHOUT_DATA();
  for (const char* name : {"two_ranks", "vllm_b200", "multi_stream", "gpu_only", "cpu_only", "alexnet", "mi250"}) {
    ExpectTriagesFigures(test::DataPath("traces") / name);
  }
}

TEST_F(SqlAgreement, LayersHaveExplainsTimesAndDraftPassesHaveNone) {
  for (const bool stacks : {true, false}) {
    const std::string run = WriteRun({.stacks = stacks,
                                      .layers = synth::Layers(6),
                                      .steps = std::vector<synth::Step>(3, {.stage = synth::Stage::kSpeculative}),
                                      .graph = !stacks,
                                      .slow_layers = {{.index = 4}}},
                                     stacks ? "with_stacks" : "in_graphs");
    const std::string file = ExportTo("run.db", {.paths = {run}});
    const Json layers = RunReport("explain", run, {"--only", "layers"})["traces"][0]["layers"]["stages"][0]["layers"];
    ASSERT_EQ(layers.size(), 6);
    for (int layer = 0; layer < 6; ++layer) {
      std::vector<Nanos> times;
      for (const std::string& time :
           Query(file, fmt::format("SELECT sum(own_ns) FROM gpu_events WHERE layer = {} GROUP BY step", layer))) {
        times.push_back(std::stoll(time));
      }
      EXPECT_EQ(Median(times), layers[layer]["time_ns"]) << layer;
    }
    EXPECT_THAT(Query(file, "SELECT max(layer), count(*) > count(layer) FROM gpu_events WHERE category = 'attention'"),
                ElementsAre("5|1"));
  }
}

TEST_F(SqlAgreement, ASelectionChoosesRowsAndChangesNoFigure) {
  const std::string run = WriteBusyRun();
  const std::string whole = ExportTo("whole.db", {.paths = {run}});
  const std::string some = ExportTo("some.db", {.paths = {run}}, {.steps = Numbers("2,4"), .ranks = Numbers("1")});
  for (const std::string query :
       {"SELECT step, name, own_ns, role, layer FROM gpu_events", "SELECT period_ns FROM steps"}) {
    EXPECT_THAT(Query(some, query), testing::Not(IsEmpty()));
    EXPECT_EQ(Query(some, query), Query(whole, query + " WHERE rank = 1 AND step IN (2, 4)"));
  }

  const Json triage = RunReport("triage", run, {"--rank", "1"});
  ASSERT_FALSE(triage["findings"].empty());
  ExpectFindings(some, triage["findings"]);
  EXPECT_THAT(Query(some, "SELECT DISTINCT trace, rank FROM findings"), ElementsAre("0|1"));
  const std::string decode =
      ExportTo("decode.db", {.paths = {run}}, {.ranks = Numbers("1"), .stages = {engines::Stage::kDecode}});
  for (const Json& stage : triage["traces"][1]["stages"]) {
    ExpectStagePeriod(some, 0, stage);
    if (stage["stage"] == "decode") ExpectKernelTable(decode, 0, stage);
  }
}

TEST_F(SqlAgreement, AFindingOutlivesTheTraceThatIsLeftOut) {
  for (const bool prefill : {true, false}) {
    const std::string name = prefill ? "EXTEND" : "DECODE";
    WriteRun({.layers = synth::Layers(2), .steps = synth::Steps(prefill ? 3 : 0, prefill ? 0 : 3), .graph = false},
             name);
    folder_.Write("both/1-TP-0-" + name + ".trace.json.gz", ReadFile(Path(name + "/" + truth_[0].file_name)));
  }
  const Json findings = RunReport("triage", Path("both"))["findings"];
  const std::string file = ExportTo("run.db", {.paths = {Path("both")}}, {.stages = {engines::Stage::kPrefill}});
  ExpectFindings(file, findings);
  EXPECT_THAT(Query(file, "SELECT DISTINCT trace FROM findings WHERE stage = 'decode'"), ElementsAre("NULL"));
  EXPECT_THAT(Query(file, "PRAGMA foreign_key_check"), IsEmpty());
}

}  // namespace
}  // namespace stepscope::exporter
