// Checks periods, budgets and savings against the generator's true values.
#include <random>

#include "analysis/triage/run_analysis.h"
#include "base/core/pattern.h"
#include "base/core/statistics.h"
#include "tests/analysis/runs.h"
#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

struct Triaged {
  triage::RunAnalysis run;
  Nanos true_period = 0;  // Of the shown rank's decode steps.
};

Triaged Triage(const synth::Options& options, int rank = 0, bool gives_step_time = false) {
  const SyntheticRun written(options);
  std::vector<Nanos> periods;
  const std::vector<synth::StepTruth>& steps = written.ranks[rank].truth.steps;
  for (std::size_t i = 1; i < steps.size(); ++i) {
    if (steps[i].stage == synth::Stage::kDecode) periods.push_back(steps[i].gpu.end_ns - steps[i - 1].gpu.end_ns);
  }
  const auto analyse = [](const timeline::Timeline& timeline) { return triage::AnalyseRank(timeline, BuiltIn()); };
  triage::Options asked{.rank = rank};
  if (gives_step_time) asked.step_time = Median(periods);
  return {triage::AnalyseRun(ReadPath(written.path(), analyse), asked), Median(periods)};
}

const steps::StageSummary* DecodeOf(const triage::RunAnalysis& run, std::size_t trace) {
  return triage::FindStage(run.traces[trace].second.steps.stages, timeline::Stage::kDecode);
}

synth::Options RandomRun(unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  const auto chance = [&] { return below(3) == 0; };
  using enum synth::LayerKind;
  synth::Options options{.seed = seed,
                         .engine = static_cast<synth::Engine>(below(4)),
                         .vendor = static_cast<synth::Vendor>(below(2)),
                         .markers = !chance(),
                         .stacks = !chance(),
                         .layers = synth::Layers(4, {chance() ? kMoe : kDense}),
                         .steps = synth::Steps(below(3), 4 + below(3)),
                         .graph = !chance(),
                         .piecewise = chance(),
                         .early_launch = chance(),
                         .schedule_stream = chance(),
                         .side_stream = chance(),
                         .split_qk_norm_rope = !chance(),
                         .split_add_norm = chance(),
                         .run_ahead = !chance(),
                         .noise = 0.02 * below(5),
                         .tensor = 1 + below(2)};
  if (chance()) options.stragglers = {{.rank = below(options.tensor), .factor = 1.2 + below(3)}};
  if (chance()) options.host_stalls = {{.duration = 100'000 << below(7), .rank = below(2) - 1, .layer = below(3) - 1}};
  if (chance()) options.blocking_syncs = {{.then = 50'000 << below(6)}};
  if (chance()) options.slow_layers = {{.index = below(4), .factor = 2.0 + below(30)}};
  if (chance()) options.slow_steps = {{.index = below(4), .factor = 2.0 + below(30)}};
  if (chance())
    options.regressions = {{.match = chance() ? "RMSNorm" : "QKVParallelLinear", .factor = 2.0 + below(40)}};
  if (chance()) options.missing_kernels = {{.step = below(4), .first_launch = 2, .launches = 3}};
  return options;
}

void ExpectSoundStage(const triage::RunAnalysis& run, std::size_t trace, const steps::StageSummary& stage) {
  Nanos parts = 0, savings = 0;
  std::map<std::string_view, Nanos> left;
  for (const auto& [name, time] : stage.budget.Parts()) {
    EXPECT_GT(time, 0) << name;
    parts += left[name] = time;
  }
  EXPECT_EQ(parts, stage.period);
  for (const findings::Finding& finding : run.findings) {
    if (finding.trace != trace || finding.stage != stage.stage) continue;
    savings += finding.saving;
    for (const auto& [name, time] : finding.drawn) EXPECT_GE(left[name] -= time, 0) << finding.title;
  }
  EXPECT_LE(savings, stage.period);
}

TEST(Budget, OfAnyRunAddsUpAndBoundsTheSavings) {
  const Pattern over_a_whole(R"((^|[^\d.])(100\.[1-9]|10[1-9]\.\d|1[1-9]\d\.\d|[2-9]\d\d\.\d|\d{4,}\.\d)%)");
  std::set<findings::Kind> kinds;
  for (unsigned seed = 1; seed <= 80; ++seed) {
    SCOPED_TRACE(seed);
    const synth::Options options = RandomRun(seed);
    const triage::RunAnalysis run = Triage(options, static_cast<int>(seed) % options.tensor).run;
    for (std::size_t trace = 0; trace < run.traces.size(); ++trace) {
      for (const steps::StageSummary& stage : run.traces[trace].second.steps.stages)
        ExpectSoundStage(run, trace, stage);
    }
    double gains = 0;
    for (const findings::Finding& finding : run.findings) {
      kinds.insert(finding.kind);
      gains += finding.gain;
      EXPECT_FALSE(over_a_whole.FoundIn(finding.title + finding.evidence)) << finding.evidence;
      EXPECT_FALSE(finding.action.empty()) << finding.title;
    }
    for (const findings::Note& note : run.notes) EXPECT_FALSE(over_a_whole.FoundIn(note.text)) << note.text;
    EXPECT_LE(gains, 1);
    EXPECT_TRUE(std::ranges::is_sorted(run.findings, std::greater(), &findings::Finding::gain));
  }
  using enum findings::Kind;
  EXPECT_THAT(kinds, testing::IsSupersetOf({kHost, kSync, kStraggler, kFusion, kLayer, kRoofline}));
}

TEST(Period, IsTheSameWhateverIsRecordedOrLaunchedEarly) {
  for (int traits = 0; traits < 32; ++traits) {
    SCOPED_TRACE(traits);
    const auto has = [&](int bit) { return (traits >> bit & 1) != 0; };
    const Triaged triaged = Triage({.markers = has(0),
                                    .stacks = false,
                                    .layers = synth::Layers(4),
                                    .steps = synth::Steps(1, 7),
                                    .piecewise = has(1),
                                    .early_launch = has(2),
                                    .schedule_stream = has(3),
                                    .run_ahead = has(4),
                                    .tensor = 2,
                                    .stragglers = {{.rank = 1}}});
    for (const std::size_t trace : {0, 1}) {
      const steps::StageSummary* decode = DecodeOf(triaged.run, trace);
      ASSERT_NE(decode, nullptr);
      EXPECT_EQ(decode->steps, 7);
      EXPECT_THAT(static_cast<double>(decode->period), Near(static_cast<double>(triaged.true_period), 0.01));
    }
  }
}

TEST(Period, LeavesOutAWaitForRequestsButNotAGapInARunningBatch) {
  const auto period = [](const char* marker) {
    SmallTrace trace;
    for (const double time : {0.0, 2e4, 4e4, 6e4}) {
      // The inputs are copied before the marker begins.
      trace.Launch("copy", time, time + 5, 5).Range(marker, time + 10, 20).Launch("gemm", time + 11, time + 20, 4985);
    }
    return trace.Triage()["traces"][0]["stages"][0]["period_ns"];
  };
  EXPECT_EQ(period("step[EXTEND bs=1 toks=9]"), 5'000'000);
  EXPECT_EQ(period("step[DECODE bs=1]"), 20'000'000);
}

TEST(Period, OfPrefillsCountsTheGapsWhileEarlierRequestsWaitToDecode) {
  const auto period = [](int decoded, bool idles) {
    SmallTrace trace;
    for (const double time : {0.0, 1500.0, 3000.0}) {
      trace.Range("step[EXTEND bs=1 toks=9]", time, 20).Launch("gemm", time + 1, time + 10, 1000);
      if (idles) trace.Range("scheduler.idle", time + 1100, 50);
    }
    trace.Range(fmt::format("step[DECODE bs={}]", decoded), 4500, 20).Launch("gemm", 4501, 4510, 100);
    return trace.Triage()["traces"][0]["stages"][0]["period_ns"];
  };
  EXPECT_EQ(period(3, false), 1'500'000);
  EXPECT_EQ(period(1, false), 1'000'000);
  EXPECT_EQ(period(3, true), 1'000'000);
}

TEST(Budget, GivesTimeOnTwoStreamsToMatrixWorkFirstAndToCollectivesLast) {
  SmallTrace trace;
  trace.Launch("ncclDevKernel_AllReduce", 0, 20, 100, 1)
      .Launch("rms_norm_kernel", 5, 30, 50, 2)
      .Launch("gemm", 10, 40, 20, 3);
  const Json stage = trace.Triage()["traces"][0]["stages"][0];
  EXPECT_THAT(Each(stage["budget"], "part"), ElementsAre("communication", "norm", "gemm"));
  EXPECT_THAT(Each<int>(stage["budget"], "ns"), ElementsAre(50'000, 30'000, 20'000));
}

// Compares the saving of the first finding of that kind with the generator's own run without the fault.
void ExpectRecovered(findings::Kind kind, const synth::Options& faulty, const synth::Options& mended, int rank = 0,
                     bool gives_step_time = false) {
  const Triaged before = Triage(faulty, rank, gives_step_time);
  const auto finding = std::ranges::find(before.run.findings, kind, &findings::Finding::kind);
  ASSERT_NE(finding, before.run.findings.end());
  EXPECT_THAT(static_cast<double>(finding->saving),
              Near(static_cast<double>(before.true_period - Triage(mended, rank).true_period), 0.1))
      << finding->evidence;
}

class PlantedFault : public testing::TestWithParam<bool> {
 protected:
  // With and without the traits of a recent engine.
  const synth::Options sound_{.layers = synth::Layers(8),
                              .steps = synth::Steps(0, 8),
                              .early_launch = GetParam(),
                              .schedule_stream = GetParam(),
                              .split_qk_norm_rope = false};
  synth::Options faulty_ = sound_;
};

INSTANTIATE_TEST_SUITE_P(Traits, PlantedFault, testing::Bool());

TEST_P(PlantedFault, NoGraphs) {
  faulty_.graph = false;
  faulty_.host_per_launch = 40'000;
  ExpectRecovered(findings::Kind::kHost, faulty_, sound_);
}

TEST_P(PlantedFault, GraphsInPieces) {
  faulty_.model = {.hidden = 1024, .intermediate = 2048};
  faulty_.steps.assign(8, {.batch = 1});
  faulty_.layers = synth::Layers(24);
  faulty_.host_per_launch = 40'000;
  const synth::Options whole = faulty_;
  faulty_.piecewise = true;
  // This saving is over half of the step, so it is capped unless the unprofiled step confirms it.
  ExpectRecovered(findings::Kind::kHost, faulty_, whole, 0, /*gives_step_time=*/true);
}

TEST_P(PlantedFault, NoOverlapScheduling) {
  faulty_.run_ahead = false;
  ExpectRecovered(findings::Kind::kSync, faulty_, sound_);
}

TEST_P(PlantedFault, AHostStall) {
  faulty_.host_stalls = {{.duration = 8'000'000}};
  ExpectRecovered(findings::Kind::kHost, faulty_, sound_);
  faulty_.run_ahead = false;
  synth::Options serial = faulty_;
  serial.host_stalls.clear();
  ExpectRecovered(findings::Kind::kHost, faulty_, serial);
}

TEST_P(PlantedFault, ABlockingRead) {
  faulty_.blocking_syncs = {{.then = 50'000}};
  ExpectRecovered(findings::Kind::kSync, faulty_, sound_);
}

TEST_P(PlantedFault, ASlowLayer) {
  faulty_.slow_layers = {{.index = 3, .factor = 2}};
  ExpectRecovered(findings::Kind::kLayer, faulty_, sound_);
}

TEST_P(PlantedFault, UnfusedKernels) {
  faulty_.split_qk_norm_rope = true;
  ExpectRecovered(findings::Kind::kFusion, faulty_, sound_);
  faulty_ = sound_;
  faulty_.split_add_norm = true;
  ExpectRecovered(findings::Kind::kFusion, faulty_, sound_);
}

TEST_P(PlantedFault, AStragglerSeenFromEitherRank) {
  faulty_.tensor = 2;
  const synth::Options even = faulty_;
  faulty_.stragglers = {{.rank = 1, .factor = 1.3}};
  for (const int rank : {0, 1}) ExpectRecovered(findings::Kind::kStraggler, faulty_, even, rank);
}

}  // namespace
}  // namespace stepscope::test
