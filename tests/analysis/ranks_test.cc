#include "analysis/ranks/ranks.h"

#include <gmock/gmock.h>

#include "tests/analysis/runs.h"
#include "tests/support/reports.h"

namespace stepscope::ranks {
namespace {

using test::SmallRun;
using testing::ElementsAre;
using testing::HasSubstr;

Digest DigestOf(const timeline::Timeline& timeline) { return MakeDigest(timeline, test::BuiltIn()); }

struct Planted {
  std::vector<synth::RankTrace> truth;
  runs::Run<Digest> run;

  Result Compared() const {
    Traces traces;
    for (const auto& [id, digest] : run.traces) traces.emplace_back(id, &digest);
    return Compare(traces, run.MissingRanks()).value();
  }
};

Planted Plant(const synth::Options& options, int without_rank = -1) {
  const test::TemporaryFolder folder;
  Planted planted{synth::WriteRunWithTruth(options, folder.path())};
  if (without_rank >= 0) std::filesystem::remove(folder.path() / planted.truth[without_rank].file_name);
  planted.run = test::ReadPath(folder.path(), DigestOf);
  return planted;
}

int StragglerOf(const Result& result) { return result.straggler ? result.straggler->rank : -1; }

// The generator's members finish within 300 ns of each other.
void ExpectTrueWaits(const Planted& planted, const Result& result) {
  ASSERT_EQ(result.ranks.size(), planted.truth.size());
  for (const Rank& rank : result.ranks) {
    const synth::Truth& truth = planted.truth[rank.rank].truth;
    EXPECT_EQ(rank.matched, truth.collectives) << "rank " << rank.rank;
    EXPECT_NEAR(rank.times.wait, truth.wait_ns, truth.collectives * 300) << "rank " << rank.rank;
    EXPECT_NEAR(rank.times.transfer, truth.transfer_ns, truth.collectives * 300) << "rank " << rank.rank;
  }
}

std::vector<std::vector<int>> GroupsOf(const Result& result) {
  std::vector<std::vector<int>> groups;
  groups.reserve(result.groups.size());
  for (const Group& group : result.groups) groups.push_back(group.ranks);
  return groups;
}

TEST(Ranks, OneRankGivesNothing) {
  const Digest digest;
  EXPECT_FALSE(Compare({{{}, &digest}, {{.recording = 1}, &digest}}, {}));
}

TEST(Ranks, SlowKernelsAreFoundWhateverTheClocksSay) {
  for (const bool custom : {false, true}) {
    synth::Options options = SmallRun(4);
    options.custom_all_reduce = custom;
    const Nanos healthy = Plant(options).Compared().stages[0].ranks[0].span;
    options.stragglers = {{.rank = 2, .factor = 1.3}};
    options.clocks = {{.rank = 1, .offset = 3'000'000'000, .drift_ppm = 100}, {.rank = 2, .offset = -700'000}};
    const Planted planted = Plant(options);
    const Result result = planted.Compared();
    ASSERT_EQ(StragglerOf(result), 2) << result.verdict;
    EXPECT_EQ(result.straggler->cause, Cause::kKernels);
    EXPECT_EQ(result.straggler->kernels.at(0).category, catalog::Category::kGemm);
    ExpectTrueWaits(planted, result);
    EXPECT_NEAR(result.traces[1].clock_offset.value(), 3'000'000'000, 2'000);
    EXPECT_NEAR(result.traces[2].clock_offset.value(), -700'000, 2'000);
    const Nanos lost = result.stages[0].ranks[0].span - healthy;
    EXPECT_NEAR(result.stages[0].recoverable, lost, lost / 4.0);
  }
}

TEST(Ranks, HealthyRunsHaveNoStraggler) {
  for (const int steps : {1, 2, 6}) {
    synth::Options options = SmallRun(2, steps);
    options.seed = steps;
    const Result result = Plant(options).Compared();
    EXPECT_EQ(StragglerOf(result), -1) << result.verdict;
    EXPECT_THAT(result.verdict, HasSubstr("Inconclusive"));
  }
}

TEST(Ranks, TwoRanksThatAreEquallyLateAreBothNamed) {
  synth::Options options = SmallRun(4);
  options.stragglers = {{.rank = 1, .factor = 1.4}, {.rank = 3, .factor = 1.4}};
  const Result result = Plant(options).Compared();
  EXPECT_EQ(StragglerOf(result), -1);
  EXPECT_THAT(result.verdict, HasSubstr("ranks 1, 3 are late together"));
}

TEST(Ranks, AStalledHostIsNamedWithItsCode) {
  synth::Options options = SmallRun(2);
  options.run_ahead = false;
  options.host_stalls = {{.rank = 1}};
  const Result result = Plant(options).Compared();
  ASSERT_EQ(StragglerOf(result), 1) << result.verdict;
  EXPECT_EQ(result.straggler->cause, Cause::kHost);
  EXPECT_THAT(result.straggler->sites.at(0).location, HasSubstr("build_grammar_mask"));
  EXPECT_NEAR(result.stages[0].recoverable, 2'000'000, 200'000);
}

TEST(Ranks, RecordingsMayCoverDifferentSteps) {
  synth::Options options = SmallRun(2, 8);
  options.custom_all_reduce = true;
  options.stragglers = {{.rank = 0, .factor = 1.3}};
  options.clocks = {{.rank = 1, .offset = 40'000'000}};
  options.missing_kernels = {
      {.step = 0, .rank = 1}, {.step = 1, .rank = 1}, {.step = 6, .rank = 0}, {.step = 7, .rank = 0}};
  const Result result = Plant(options).Compared();
  EXPECT_EQ(StragglerOf(result), 0) << result.verdict;
  EXPECT_NEAR(result.traces[1].clock_offset.value(), 40'000'000, 2'000);
  EXPECT_EQ(result.stages[0].ranks[1].steps, 4);
  EXPECT_GT(result.ranks[1].times.unmatched, 0);
}

TEST(Ranks, ReplicasAreNeverMatchedWithEachOther) {
  for (const auto engine : {synth::Engine::kSglang, synth::Engine::kVllm, synth::Engine::kTrtllm}) {
    synth::Options options = SmallRun(2, 4);
    options.engine = engine;
    options.data = 2;
    options.custom_all_reduce = true;
    options.stragglers = {{.rank = 3, .factor = 1.3}};
    const Result result = Plant(options).Compared();
    EXPECT_THAT(GroupsOf(result), testing::IsSupersetOf({ElementsAre(0, 1), ElementsAre(2, 3)}));
    EXPECT_THAT(GroupsOf(result), testing::Each(testing::SizeIs(2)));
    EXPECT_EQ(StragglerOf(result), 3) << result.verdict;
  }
}

TEST(Ranks, ExpertExchangeSpansReplicas) {
  synth::Options options = SmallRun(2, 4);
  options.layers = synth::Layers(2, {synth::LayerKind::kMoe});
  options.data = 2;
  options.expert = 4;
  options.graph = false;
  options.host_per_launch = 0;
  options.stragglers = {{.rank = 3, .factor = 1.5}};
  const Planted planted = Plant(options);
  const Result result = planted.Compared();
  EXPECT_THAT(GroupsOf(result), testing::Contains(ElementsAre(0, 1, 2, 3)));
  ExpectTrueWaits(planted, result);
  EXPECT_EQ(StragglerOf(result), 3) << result.verdict;
}

TEST(Ranks, APipelineBubbleIsNoStraggler) {
  synth::Options options = SmallRun();
  options.pipeline = 2;
  const Result result = Plant(options).Compared();
  EXPECT_EQ(StragglerOf(result), -1);
  EXPECT_THAT(result.verdict, HasSubstr("bubble"));
  EXPECT_EQ(result.ranks[1].times.wait, 0);
  EXPECT_GT(result.ranks[1].times.one_way, 0);
}

TEST(Ranks, SendRecvIsAnExchangeOnlyAmidMatrixWork) {
  const auto type_before = [](const char* last_kernel) {
    test::SmallTrace trace;
    trace.Range("step[DECODE bs=1]", 0, 40).Launch("gemm", 1, 10, 10).Launch("ncclDevKernel_SendRecv", 11, 20, 10);
    trace.Launch(last_kernel, 21, 30, 10);
    const test::TemporaryFolder folder;
    return test::ReadPath(folder.Write("trace.json", trace.Text()), DigestOf).traces.at(0).second.kinds.at(0).type;
  };
  EXPECT_EQ(type_before("gemm"), CollectiveType::kExchange);
  EXPECT_EQ(type_before("fused_recurrent_gated_delta_rule_fwd_kernel"), CollectiveType::kExchange);
  EXPECT_EQ(type_before("rms_norm_kernel"), CollectiveType::kOneWay);
}

TEST(Ranks, WithTheStragglerMissingNobodyElseIsBlamed) {
  synth::Options options = SmallRun(4);
  options.stragglers = {{.rank = 2, .factor = 1.3}};
  const Result result = Plant(options, 2).Compared();
  EXPECT_EQ(StragglerOf(result), -1) << result.verdict;
  EXPECT_THAT(result.missing_ranks, ElementsAre(2));
  EXPECT_THAT(result.caveats.at(0), HasSubstr("lower bound"));
}

TEST(Ranks, TwoSampledRanksOfManyAreInconclusive) {
  SKIP_WITHOUT_DATA();
  const Result result = Planted{{}, test::ReadPath(test::DataPath("traces/two_ranks"), DigestOf)}.Compared();
  EXPECT_EQ(StragglerOf(result), -1) << result.verdict;
  EXPECT_EQ(result.ranks[0].times.collective(), 396'199'000);
  // The files are samples. Two launches of about 40 and 68 ms only touch, and are no pair.
  EXPECT_EQ(result.ranks[0].matched, 4);
  EXPECT_EQ(result.missing_ranks.size(), 126);
}

runs::Run<Digest> ReadDeepEp(const std::string& name) {
  return test::ReadPath(test::DataPath("unmarked/deepep_" + name), DigestOf);
}

TEST(Ranks, ExchangesThatEndApartArePairedByOrderAndOverlap) {
  SKIP_WITHOUT_DATA();
  for (const auto& [name, wait] : {std::pair("base", 14.4e6), {"rerun", 14.4e6}, {"triton_qkv", 14.0e6}}) {
    const Planted planted{{}, ReadDeepEp(name)};
    EXPECT_THAT(planted.run.warnings, testing::IsEmpty()) << name;
    const Result result = planted.Compared();
    ASSERT_THAT(GroupsOf(result), ElementsAre(ElementsAre(0, 1, 2, 3, 4, 5, 6, 7))) << name;
    EXPECT_EQ(result.groups[0].collectives, 116) << name;
    EXPECT_NEAR(result.ranks[0].times.wait, wait, 0.05e6) << name;
    EXPECT_EQ(StragglerOf(result), -1) << result.verdict;
    EXPECT_THAT(result.decisions.at(0).reason, HasSubstr("order and overlap"));
  }
}

TEST(Ranks, ExchangesThatEndApartArePairedAcrossHostsClocks) {
  SKIP_WITHOUT_DATA();
  Planted planted{{}, ReadDeepEp("base")};
  for (auto& [id, digest] : planted.run.traces) {
    const Nanos offset = id.rank < 4 ? 0 : id.rank < 6 ? 90 * kMicrosecond : -3 * kSecond;
    digest.began += offset;
    for (Digest::Collective& collective : digest.collectives) collective.end += offset;
  }
  const Result result = planted.Compared();
  ASSERT_EQ(result.groups.size(), 1);
  for (const Rank& rank : result.ranks) EXPECT_EQ(rank.matched, 116) << "rank " << rank.rank;
  EXPECT_THAT(static_cast<double>(result.ranks[0].times.wait), test::Near(14.4e6, 0.05));
}

TEST(Ranks, SendsThatDoNotWaitArePairedByOrderWithACaveat) {
  SKIP_WITHOUT_DATA();
  const Result result = Planted{{}, ReadDeepEp("overlap")}.Compared();
  ASSERT_THAT(GroupsOf(result), ElementsAre(testing::SizeIs(8)));
  EXPECT_EQ(result.groups[0].collectives, 464);
  EXPECT_THAT(result.caveats, testing::Contains(HasSubstr("rough")));
}

TEST(Ranks, TheRankWithTheBusiestExpertsIsLateInThatLayer) {
  SKIP_WITHOUT_DATA();
  const Result result = Planted{{}, ReadDeepEp("base")}.Compared();
  ASSERT_EQ(result.late_layers.size(), 58);
  EXPECT_EQ(result.late_layers.front().layer, 3);
  const LateLayer worst = std::ranges::max(result.late_layers, {}, &LateLayer::late);
  EXPECT_EQ(worst.layer, 23);
  EXPECT_EQ(worst.rank, 2);
  EXPECT_GT(worst.experts, worst.others_experts * 3 / 2);
}

TEST(Ranks, APlantedStragglerIsLatestInEveryLayerWithExperts) {
  synth::Options options = SmallRun(4);
  options.layers = synth::Layers(4, {synth::LayerKind::kMoe});
  options.expert = 4;
  options.stragglers = {{.rank = 1, .factor = 1.5}};
  EXPECT_THAT(Plant(options).Compared().late_layers,
              testing::AllOf(testing::SizeIs(4), testing::Each(testing::Field(&LateLayer::rank, 1))));
}

TEST(Ranks, NumberedFoldersAreOneRunOnlyIfTheyHoldDifferentRanks) {
  const auto count_read = [](int second_rank) {
    const test::TemporaryFolder folder;
    for (const int i : {0, 1}) {
      std::filesystem::create_directory(folder.path() / fmt::format("out{}", i));
      const Json info = {{"rank", i * second_rank}, {"world_size", 2}};
      folder.Write(fmt::format("out{}/trace.json", i),
                   test::SmallTrace().Launch("gemm", 1, 10, 10).Text({{"distributedInfo", info}}));
    }
    return test::ReadPath(folder.path(), DigestOf).traces.size();
  };
  EXPECT_EQ(count_read(1), 2);
  EXPECT_EQ(count_read(0), 1);
}

// Its owner measured the step with two-batch overlap as 2 ms slower.
TEST(Ranks, TwoBatchOverlapThatCostsWhatItHidesIsATradeOff) {
  SKIP_WITHOUT_DATA();
  const Json report = test::Report("triage", {test::DataPath("unmarked/deepep_base"), "--framework", "sglang"});
  const Json finding = test::Where(report["findings"], "kind", "communication").at(0);
  EXPECT_EQ(finding["trade_off"], true);
  EXPECT_EQ(finding["gain"], Json());
  EXPECT_THAT(finding["evidence"].get<std::string>(), HasSubstr("each half reads all the weights"));
}

TEST(Ranks, FewerRanksAreATradeOffAndOnlyIfTheModelCouldFit) {
  SKIP_WITHOUT_DATA();
  std::vector<std::string> arguments = {test::DataPath("unmarked/deepep_base"), "--framework", "trtllm"};
  const Json finding = test::Where(test::Report("triage", arguments)["findings"], "kind", "communication").at(0);
  EXPECT_EQ(finding["trade_off"], true);
  EXPECT_THAT(finding["action"].get<std::string>(), HasSubstr("fewer GPUs"));
  arguments.insert(arguments.end(), {"--model-config", test::DataPath("model_configs/DeepSeek-R1")});
  const Json report = test::Report("triage", arguments);
  EXPECT_THAT(test::Where(report["findings"], "kind", "communication"), testing::IsEmpty());
  EXPECT_THAT(test::Each(report["notes"], "code"), testing::Contains("fewer_ranks_do_not_fit"));
}

}  // namespace
}  // namespace stepscope::ranks
