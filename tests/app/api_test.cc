// The analyses as a library: no process, no terminal and no JSON in between.
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "app/api/analyse.h"
#include "app/api/compare.h"
#include "app/api/export.h"
#include "report/html/page.h"
#include "tests/support/paths.h"
#include "trace/synth/synth.h"

namespace stepscope::api {
namespace {

struct SmallRun : test::TemporaryFolder {
  SmallRun() { synth::WriteRun({.layers = synth::Layers(2), .steps = synth::Steps(1, 6), .tensor = 2}, path()); }
  Input input() const { return {.request = {.paths = {path()}, .threads = 2}}; }
};

struct TaskLog : Progress {
  void BeginTask(std::string_view title) override { tasks.emplace_back(title); }
  std::vector<std::string> tasks;
};

TEST(Api, AnalysesARunAndPrintsNothing) {
  const SmallRun run;
  TaskLog progress;
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const Analysis analysis = Analyse({.input = run.input(), .rank = 1, .page = true}, progress);
  EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");
  ASSERT_EQ(analysis.run.traces.size(), 2);
  EXPECT_THAT(analysis.run.shown, testing::ElementsAre(1));
  EXPECT_EQ(analysis.run.traces[1].second.steps.steps.size(), 7);
  EXPECT_THAT(progress.tasks, testing::ElementsAre("Reading"));
}

TEST(Api, OneFileOnSeveralThreadsGivesTheSameReport) {
  const SmallRun run;
  Progress progress;
  const std::string file = Analyse({run.input()}, progress).run.traces.front().first.path;
  const auto report = [&](int threads) {
    const Analysis analysis =
        Analyse({.input = {.request = {.paths = {file}, .threads = threads}}, .page = true}, progress);
    return DumpJson(html::TriagePage(analysis.run, analysis.servers, analysis.details, {}, {}, 0));
  };
  EXPECT_TRUE(report(1) == report(4));
}

TEST(Api, IsCancelledThroughItsProgressAndCanThenRunAgain) {
  const SmallRun run;
  Progress progress;
  progress.Cancel();
  EXPECT_THROW(Analyse({run.input()}, progress), Cancelled);
  EXPECT_EQ(Analyse({run.input()}, progress).run.traces.size(), 2);
}

TEST(Api, ComparesAndExports) {
  const SmallRun run;
  Progress progress;
  const diff::Result same = Compare({.paths = {run.path(), run.path()}, .options = {.fail_above = 0.05}}, progress);
  EXPECT_EQ(same.gate->state, diff::GateState::kPassed);
  const test::TemporaryFolder out;
  EXPECT_EQ(Export(run.input(), {.format = exporter::Format::kSqlite, .file = out.path() / "run.db"}, progress).ranks,
            2);
}

}  // namespace
}  // namespace stepscope::api
