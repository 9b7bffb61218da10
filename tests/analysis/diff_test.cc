#include <gmock/gmock.h>

#include "analysis/diff/diff.h"
#include "base/core/json.h"
#include "report/sections/diff_report.h"
#include "tests/analysis/runs.h"
#include "tests/support/program.h"
#include "tests/support/reports.h"

namespace stepscope::diff {
namespace {

using test::SmallRun;
using testing::HasSubstr;

Run Generated(const synth::Options& options) { return test::ReadGenerated(options, MakeDigest); }

// Returns a run with one decode step for each {batch, span}.
Run WithSteps(const std::vector<std::pair<int, Nanos>>& steps) {
  Digest digest;
  for (const auto& [batch, span] : steps)
    digest.steps.push_back({{Stage::kDecode, false, batch, batch}, span, span, span});
  return {{}, {{{}, digest}}};
}

Result Compare(const Run& before, const Run& after, const Options& options) {
  return diff::Compare({{before}, {after}}, options);
}

GateState GateOf(const Run& before, const Run& after) {
  return Compare(before, after, {.fail_above = 0.05}).gate->state;
}

TEST(Diff, APlantedRegressionIsTracedToItsKernelAndModule) {
  synth::Options options = SmallRun();
  options.graph = false;
  options.host_per_launch = 0;
  const diff::Run before = Generated(options);
  options.seed = 2;
  EXPECT_EQ(Compare(before, Generated(options), {}).stages.at(0).period.verdict, Verdict::kWithinNoise);

  options.regressions = {{.factor = 2, .new_name = "slower_gemm"}};
  const Result result = Compare(before, Generated(options), {.fail_above = 0.05});
  const StageChange& stage = result.stages.at(0);
  EXPECT_EQ(result.gate->state, GateState::kFailed);
  EXPECT_EQ(stage.period.verdict, Verdict::kSlower);
  EXPECT_EQ(stage.categories.at(0).category, catalog::Category::kGemm);
  EXPECT_EQ(stage.kernels.at(0).kernel.name, "slower_gemm");
  EXPECT_EQ(stage.kernels[0].status, KernelStatus::kReplaced);
  EXPECT_NEAR(stage.kernels[0].time.share(), 1, 0.05);
  EXPECT_THAT(stage.operators.at(0).module, HasSubstr("MergedColumnParallelLinear"));
}

TEST(Diff, ADifferentMixOfTheSameLoadsIsNoChange) {
  const diff::Run before = WithSteps({{8, 1000}, {8, 1000}, {8, 1000}, {32, 3000}});
  const Result result = Compare(before, WithSteps({{8, 1000}, {32, 3000}, {32, 3000}, {32, 3000}, {64, 9000}}), {});
  EXPECT_EQ(result.stages.at(0).period.delta(), 0);
  EXPECT_EQ(result.stages[0].span.delta(), 0);
  EXPECT_EQ(result.stages[0].steps.after, 4);
}

// Returns a run of the servers "a" and "b", each with the one trace of the given run.
Run TwoServers(Run a, const Run& b) {
  a.traces.push_back(b.traces[0]);
  a.traces[1].first.server = 1;
  a.servers.resize(2);
  a.servers[0].name = "a";
  a.servers[1].name = "b";
  return a;
}

TEST(Diff, EachServerIsComparedWithItself) {
  // The server "a" has three times as many steps, so pooling would hide a change in "b".
  const auto deployment = [](Nanos step_of_b) {
    return TwoServers(WithSteps(std::vector<std::pair<int, Nanos>>(9, {8, 1000})),
                      WithSteps({{8, step_of_b}, {8, step_of_b}, {8, step_of_b}}));
  };
  EXPECT_EQ(GateOf(deployment(2000), deployment(2000)), GateState::kPassed);
  const Result result = Compare(deployment(2000), deployment(2200), {.fail_above = 0.05});
  EXPECT_THAT(result.gate->message, HasSubstr("Failed: Decode steps of batch 8, server b are 10.0% slower"));
}

TEST(Diff, EachServersStepsOfUnknownLoadAreMatchedWithItsOwn) {
  const diff::Run known = WithSteps({{8, 1000}});
  diff::Run unknown = known;
  unknown.traces[0].second.steps[0].load = {Stage::kDecode};
  EXPECT_EQ(Compare(TwoServers(unknown, unknown), TwoServers(known, known), {}).stages.at(0).steps.after, 2);
}

TEST(Diff, ARankThatOnlyTheSlowerServerHasIsNotBlamed) {
  const auto deployment = [](Nanos decode_span) {
    diff::Run prefill = WithSteps({{1, 9000}}), decode = WithSteps({{8, 1000}});
    prefill.traces[0].second.steps[0].load.stage = Stage::kPrefill;
    Digest::Step& step = decode.traces[0].second.steps[0];
    step.period = step.span = decode_span;
    diff::Run run = TwoServers(prefill, decode);
    run.traces.push_back(run.traces[1]);
    run.traces[2].first.rank = 1;
    return run;
  };
  const Result result = Compare(deployment(1000), deployment(1200), {});
  EXPECT_EQ(result.rank_reason, "the lowest");
  EXPECT_EQ(result.stages.size(), 2);
}

TEST(Diff, AKernelWithTwoRolesIsNotLabelledWithOne) {
  const auto run = [](Nanos gate_up) {
    diff::Run made = WithSteps({{8, 1000}});
    Digest& digest = made.traces[0].second;
    digest.kernels = {{"shared", "shared"}, {"single", "single"}};
    digest.uses = {{.role = llm::Role::kLmHead}, {.role = llm::Role::kGateUp}, {.kernel = 1, .role = llm::Role::kDown}};
    digest.steps[0].uses = {{0, 1, 330}, {1, 1, gate_up}, {2, 1, 100}};
    return made;
  };
  const Result result = Compare(run(400), run(486), {});
  const Json kernels = sections::ToJson(result, {}, sections::JsonFor::kPage)["stages"][0]["kernels"];
  EXPECT_EQ(kernels.at(0).at("roles"), "gate_up, lm_head");
  EXPECT_EQ(kernels.at(0).at("role"), nullptr);
  EXPECT_EQ(kernels.at(1).at("role"), "down");
}

TEST(Diff, DifferentLoadsAreNotCompared) {
  const Result result = Compare(WithSteps({{8, 1000}}), WithSteps({{32, 3000}}), {.fail_above = 0.05});
  EXPECT_FALSE(result.stages.at(0).compared());
  EXPECT_EQ(result.gate->state, GateState::kNotJudged);
  EXPECT_EQ(result.warnings.at(0).code, "no_like_steps");
}

TEST(Diff, AGateDoesNotPassOnASmallPartOfTheRun) {
  const diff::Run before = WithSteps({{1, 100}, {32, 3000}, {32, 3000}});
  const Result result = Compare(before, WithSteps({{1, 100}, {16, 9000}, {16, 9000}}), {.fail_above = 0.05});
  EXPECT_EQ(result.gate->state, GateState::kNotJudged);
  EXPECT_THAT(result.gate->message, HasSubstr("similar steps make up only"));
}

TEST(Diff, AGateNeedsTheDecodeStepsAndEveryStageThatRanBefore) {
  const auto with_prefill = [](diff::Run run, int tokens, Nanos span) {
    run.traces[0].second.steps.push_back({{Stage::kPrefill, false, 1, tokens}, span, span, span});
    return run;
  };
  const diff::Run decode = WithSteps({{8, 1000}}), both = with_prefill(decode, 512, 1000);
  EXPECT_EQ(GateOf(both, decode), GateState::kNotJudged);
  EXPECT_EQ(GateOf(both, with_prefill(WithSteps({{16, 1000}}), 512, 1000)), GateState::kNotJudged);
  const Result other_prompt = Compare(both, with_prefill(decode, 700, 1400), {.fail_above = 0.05});
  EXPECT_EQ(other_prompt.gate->state, GateState::kPassed);
  EXPECT_THAT(other_prompt.gate->message, HasSubstr("prefill steps were not compared"));
}

TEST(Diff, AGateDoesNotPassWithoutARankThatShouldHaveWrittenATrace) {
  diff::Run before = WithSteps({{8, 1000}}), after = before;
  before.traces.push_back(before.traces[0]);
  before.traces[1].first.rank = 1;
  EXPECT_EQ(GateOf(before, after), GateState::kPassed);  // The server may have been made smaller.
  after.warnings.push_back({"missing_ranks", ""});
  EXPECT_EQ(GateOf(before, after), GateState::kNotJudged);
  EXPECT_EQ(Compare(before, after, {.rank = 0, .fail_above = 0.05}).gate->state, GateState::kPassed);
}

TEST(Diff, NoiseDoesNotPassTwoStepsOrAHugeLoss) {
  EXPECT_EQ(GateOf(WithSteps({{8, 1000}}), WithSteps({{8, 1150}, {8, 1250}})), GateState::kFailed);
  EXPECT_EQ(GateOf(WithSteps({{8, 500}, {8, 1000}, {8, 1500}}), WithSteps({{8, 1100}, {8, 1600}, {8, 2100}})),
            GateState::kNotJudged);
}

TEST(DiffCommand, ExitsWith1IfNoStepsAreSimilar) {
  const test::TemporaryFolder folder;
  const auto trace = [&](const char* name, const char* marker) {
    return folder.Write(name, test::SmallTrace().Range(marker, 0, 10).Launch("gemm", 1, 6, 4000).Text());
  };
  const std::string a = trace("a.json", "step[DECODE bs=8]"), b = trace("b.json", "step[DECODE bs=32]");
  EXPECT_EQ(test::RunStepscope({"diff", a, b, "--fail-above", "5"}).status, 1);
  EXPECT_EQ(test::RunStepscope({"diff", a, b, "--fail-above", "5", "--strict"}).status, 1);
  EXPECT_EQ(test::RunStepscope({"diff", a, b, "--strict"}).status, 2);
  EXPECT_EQ(test::RunStepscope({"diff", a, b}).status, 0);
}

TEST(Diff, TheGateWeighsNoiseWhereItIsKnown) {
  EXPECT_EQ(GateOf(WithSteps({{8, 1000}}), WithSteps({{8, 1100}})), GateState::kFailed);
  EXPECT_EQ(GateOf(WithSteps({{8, 1000}}), WithSteps({{8, 1040}})), GateState::kPassed);
  EXPECT_EQ(GateOf(WithSteps({{8, 800}, {8, 1000}, {8, 1200}}), WithSteps({{8, 900}, {8, 1100}, {8, 1300}})),
            GateState::kPassed);
  const diff::Run steady = WithSteps({{8, 999}, {8, 1000}, {8, 1001}, {8, 1002}});
  EXPECT_EQ(GateOf(steady, WithSteps({{8, 999}, {8, 1000}, {8, 1001}, {8, 9000}})), GateState::kPassed);
  EXPECT_EQ(GateOf(steady, WithSteps({{8, 1199}, {8, 1200}, {8, 1201}, {8, 9000}})), GateState::kFailed);
}

TEST(Diff, TimeBetweenDecodeStepsFailsTheGate) {
  synth::Options options = SmallRun();
  options.sampling = options.run_ahead = false;
  const diff::Run before = Generated(options);
  options.host_stalls = {{.duration = 500'000}};
  const Result result = Compare(before, Generated(options), {.fail_above = 0.05});
  EXPECT_EQ(result.gate->state, GateState::kFailed);
  EXPECT_NEAR(result.stages.at(0).period.delta(), 500'000, 1000);
  EXPECT_EQ(result.stages[0].span.delta(), 0);
}

TEST(Diff, SeveralRunsASideMeasureHowRunsVary) {
  const auto runs = [](std::initializer_list<Nanos> periods) {
    Runs all;
    for (const Nanos period : periods) all.push_back(WithSteps({{8, period - 1}, {8, period}, {8, period + 1}}));
    return all;
  };
  const Options gate{.fail_above = 0.05};
  const Result one = diff::Compare({runs({1000}), runs({1100})}, gate);
  EXPECT_EQ(one.gate->state, GateState::kFailed);
  EXPECT_EQ(one.stages.at(0).period.run_noise, std::nullopt);
  EXPECT_THAT(one.caveats, testing::Contains(HasSubstr("variation between runs is not known")));

  const Result wavering = diff::Compare({runs({1000, 1150, 910}), runs({1100, 950, 1250})}, gate);
  EXPECT_EQ(wavering.gate->state, GateState::kPassed);
  EXPECT_EQ(wavering.stages.at(0).period.before, 1020);
  EXPECT_THAT(wavering.gate->message, HasSubstr("more runs"));
  EXPECT_THAT(wavering.caveats, testing::IsEmpty());
  EXPECT_EQ(diff::Compare({runs({1000, 1010, 990}), runs({1100, 1090, 1120})}, gate).gate->state, GateState::kFailed);
}

TEST(Diff, AKernelInAGraphIsPairedByItsPlaceAndLaunchCount) {
  synth::Options options = SmallRun();
  const diff::Run before = Generated(options);
  options.regressions = {{.match = "silu_and_mul", .factor = 30, .new_name = "new_kernel"}};
  const KernelChange first = Compare(before, Generated(options), {}).stages.at(0).kernels.at(0);
  EXPECT_EQ(first.kernel.name, "new_kernel");
  ASSERT_EQ(first.replaces.size(), 1);
  EXPECT_THAT(first.replaces[0].name, HasSubstr("act_and_mul"));
  EXPECT_NEAR(first.time.share(), 29, 1);
}

TEST(Diff, TwoRealRunsOfOneServerPassTheGate) {
  SKIP_WITHOUT_DATA();
  const auto read = [](const char* name) { return test::ReadPath(test::DataPath(name), MakeDigest); };
  const diff::Run a = read("traces/vllm_rtx3090_a"), b = read("traces/vllm_rtx3090_b");
  EXPECT_EQ(GateOf(a, b), GateState::kPassed);
  EXPECT_EQ(GateOf(b, a), GateState::kPassed);
}

TEST(DiffCommand, UsesAFoldersRunsOfOneConfigurationAsRepeats) {
  const test::TemporaryFolder folder;
  for (const char* name : {"a/1", "a/2", "a/3", "b", "c"}) synth::WriteRun(SmallRun(2), folder.path() / name);
  const auto runs = [&] {
    const test::Outcome outcome = test::RunStepscope(
        {"diff", folder.path() / "a", folder.path() / "b", "--after", folder.path() / "c", "--format", "json"});
    const Json report = Json::parse(outcome.out);
    EXPECT_TRUE(report["stages"].at(0)["run_noise_ns"].is_number());
    return std::pair(report["before"]["runs"].get<int>(), report["after"]["runs"].get<int>());
  };
  folder.Write("a/1/server_args.json", R"({"page_size": 1, "port": 1})");
  folder.Write("a/2/server_args.json", R"({"page_size": 1, "port": 2})");
  folder.Write("a/3/server_args.json", R"({"page_size": 1, "port": 3, "launch_command": "--port 3"})");
  EXPECT_EQ(runs(), std::pair(3, 2));
  folder.Write("a/1/server_args.json", R"({"page_size": 64, "port": 1})");
  EXPECT_EQ(runs(), std::pair(2, 2));
}

TEST(Diff, TheRankThatSlowedIsShown) {
  synth::Options options = SmallRun(2);
  const diff::Run before = Generated(options);
  options.stragglers = {{.rank = 1, .factor = 1.3}};
  const diff::Run after = Generated(options);
  EXPECT_EQ(Compare(before, after, {}).shown.after.rank, 1);
  EXPECT_EQ(Compare(before, after, {.rank = 0}).stages.at(0).categories.at(0).category,
            catalog::Category::kCommunication);
  EXPECT_THROW(Compare(before, after, {.rank = 2}), std::runtime_error);
}

TEST(Diff, KernelsOfAnotherVendorAreMatchedByTheirOperators) {
  SKIP_WITHOUT_DATA();
  const auto read = [](const char* name) { return test::ReadPath(test::DataPath(name), MakeDigest); };
  const Result result = Compare(read("traces/transformers_h100"), read("traces/transformers_mi300"), {});
  EXPECT_EQ(result.stages.at(0).period.verdict, Verdict::kTooFewSteps);
  EXPECT_TRUE(
      std::any_of(result.stages[0].kernels.begin(), result.stages[0].kernels.end(), [](const KernelChange& row) {
        return row.kernel.name.starts_with("Cijk_") && row.status == KernelStatus::kReplaced;
      }));
}

TEST(DiffCommand, FailsTheGateAndKeepsKeysToItself) {
  const test::TemporaryFolder folder;
  synth::Options options = SmallRun();
  options.server_args = false;
  const std::string before = folder.path() / "a", after = folder.path() / "b";
  synth::WriteRun(options, before);
  options.stragglers = {{.factor = 1.3}};
  synth::WriteRun(options, after);
  folder.Write("a/server_args.json", R"({"page_size": 1, "api_key": "opensesame1"})");
  folder.Write("b/server_args.json",
               R"({"page_size": 64, "admin_key": "opensesame2", "argv": ["--api-key", "opensesame3"]})");
  for (const char* format : {"text", "markdown", "json"}) {
    const test::Outcome outcome = test::RunStepscope({"diff", before, after, "--fail-above", "5", "--format", format});
    EXPECT_EQ(outcome.status, 1) << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("page_size"));
    EXPECT_THAT(outcome.out + outcome.err, testing::Not(HasSubstr("opensesame")));
  }
  EXPECT_EQ(test::RunStepscope({"diff", after, before, "--fail-above", "5"}).status, 0);
  EXPECT_EQ(test::RunStepscope({"diff", before, after, "--fail-above", "nan"}).status, 2);
}

}  // namespace
}  // namespace stepscope::diff
