#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

using synth::Engine;

synth::Options Few(int layers = 4) { return {.layers = synth::Layers(layers), .server_args = false}; }

TEST(Steps, EachEngineIsKnownByContentAndItsStepsHaveTheirOwnKernels) {
  const std::pair<Engine, const char*> engines[] = {{Engine::kSglang, "sglang"},
                                                    {Engine::kVllm, "vllm"},
                                                    {Engine::kTrtllm, "trtllm"},
                                                    {Engine::kTokenspeed, "tokenspeed"},
                                                    {Engine::kFlashrec, "flashrec"}};
  for (const auto& [engine, id] : engines) {
    synth::Options options = Few();
    options.engine = engine;
    options.trtllm_marker = true;
    const synth::RankTrace rank = synth::Generate(options)[0];
    const TemporaryFolder folder;
    const Json trace = FirstTrace("explain", {folder.Write("neutral.json", rank.json)});
    EXPECT_EQ(trace["engine"], id);
    EXPECT_THAT(Each(trace["steps"], "stage"), ElementsAre("prefill", "decode", "decode", "decode", "decode")) << id;
    EXPECT_EQ(Sum(trace["steps"], "events"), rank.truth.gpu.events) << id;
    EXPECT_THAT(trace["steps"][2]["busy_ns"], Near(rank.truth.steps[2].gpu.busy_ns, 0.01)) << id;
  }
}

TEST(Steps, MixedAndSpeculativeStepsAreRecognised) {
  for (const Engine engine : {Engine::kSglang, Engine::kVllm}) {
    synth::Options options = Few();
    options.engine = engine;
    options.steps = {{synth::Stage::kMixed}, {synth::Stage::kSpeculative}, {synth::Stage::kSpeculative}};
    const Json steps = SyntheticRun(options).Explain()["traces"][0]["steps"];
    EXPECT_THAT(Each(steps, "stage"), ElementsAre("mixed", "decode", "decode"));
    EXPECT_THAT(Each<bool>(steps, "speculative"), ElementsAre(false, true, true));
  }
}

TEST(Steps, DraftAndVerifyPassesAreOneStepWithoutSchedulerRanges) {
  SmallTrace trace;
  double time = 0;
  for (int step = 0; step < 2; ++step) {
    for (const char* mode : {"DECODE", "DECODE", "TARGET_VERIFY", "DRAFT_EXTEND_V2"}) {
      trace.Range(fmt::format("step[{} bs=4]", mode), time, 50).Launch("gemm", time + 1, time + 10, 20);
      time += 100;
    }
  }
  const Json steps = trace.Explain()["traces"][0]["steps"];
  EXPECT_THAT(Each<int>(steps, "events"), ElementsAre(4, 4));
  EXPECT_THAT(Each(steps, "stage"), ElementsAre("decode", "decode"));
}

TEST(Steps, SglangNamesEveryPassOfADraftModelAlike) {
  SmallTrace trace;
  double time = 0;
  for (const char* pass : {"EXTEND bs=4 toks=9", "DRAFT bs=4 toks=9", "DRAFT bs=4", "VERIFY bs=4", "DRAFT bs=4",
                           "DRAFT bs=4", "VERIFY bs=4", "DRAFT bs=4"}) {
    trace.Range(fmt::format("step[{}]", pass), time, 50).Launch("gemm", time + 1, time + 10, 20);
    time += 100;
  }
  const Json steps = trace.Explain()["traces"][0]["steps"];
  EXPECT_THAT(Each(steps, "stage"), ElementsAre("prefill", "decode", "decode"));
  EXPECT_THAT(Each<int>(steps, "events"), ElementsAre(2, 3, 3));
  EXPECT_THAT(Each<bool>(steps, "speculative"), ElementsAre(false, true, true));
}

TEST(Steps, TensorRtLlmBorrowsSglangsMarkersAndOpensEachTwice) {
  for (const std::string suffix : {"", " sample"}) {
    SmallTrace trace;
    for (int step = 0; step < 3; ++step) {
      const double time = 200 * step;
      trace.Range("step[DECODE bs=4]", time, 90).Call("cudaGraphLaunch", time + 1);
      for (int i = 0; i < 8; ++i) trace.Kernel("gemm", time + 10 + 10 * i, 10);
      trace.Range("step[DECODE bs=4]" + suffix, time + 100, 50).Launch("argmax", time + 101, time + 110, 5);
    }
    const TemporaryFolder folder;
    const Json read = FirstTrace("explain", {folder.Write("trtllm-trace-17-rank-0.json", trace.Text())});
    EXPECT_EQ(read["engine"], "trtllm") << suffix;
    EXPECT_THAT(Each<int>(read["steps"], "events"), ElementsAre(9, 9, 9)) << suffix;
  }
}

TEST(Steps, MarkerNumbersAreCounts) {
  SmallTrace trace;
  double time = 0;
  for (const char* marker : {"execute_context_0(0)_generation_32(32)", "execute_context_2(6144)_generation_0(0)",
                             "execute_context_0(0)_generation_0(0)", "execute_context_2(6144)_generation_3(3)"}) {
    trace.Range(marker, time, 50).Launch("gemm", time + 1, time + 10, 20);
    time += 100;
  }
  const Json steps = trace.Explain()["traces"][0]["steps"];
  EXPECT_THAT(Each(steps, "stage"), ElementsAre("decode", "prefill", "mixed"));
  EXPECT_THAT(Each<int>(steps, "batch"), ElementsAre(32, 2, 5));
  EXPECT_THAT(Each<int>(steps, "tokens"), ElementsAre(32, 6144, 6147));
}

TEST(Steps, AKernelBelongsToTheStepThatLaunchedIt) {
  SmallTrace trace;
  trace.Range("step[EXTEND bs=1 toks=9]", 0, 20).Launch("late", 5, 110, 30).Launch("sampler", 30, 140, 5);
  trace.Range("scheduler.get_next_batch_to_run", 50, 20).Launch("prepare", 55, 145, 5);
  trace.Range("step[DECODE bs=1]", 100, 100).Launch("decoding", 105, 150, 10);
  const Json stages = trace.Triage()["traces"][0]["stages"];
  EXPECT_THAT(Each(stages[0]["kernels"], "name"), ElementsAre("late", "sampler"));
  EXPECT_THAT(Each(stages[1]["kernels"], "name"), ElementsAre("decoding", "prepare"));
}

TEST(Steps, WithoutMarkersComeFromFramesThenGraphsThenRepetition) {
  const std::tuple<bool, bool, const char*> cases[] = {
      {true, true, "frames"}, {false, true, "graph_launches"}, {false, false, "repetition"}};
  for (const auto& [stacks, graph, source] : cases) {
    synth::Options options = Few(6);
    options.markers = false;
    options.stacks = stacks;
    options.graph = graph;
    options.steps = synth::Steps(0, 5);
    const SyntheticRun run(options);
    const Json report = run.Explain();
    EXPECT_EQ(report["traces"][0]["step_source"], source);
    EXPECT_EQ(report["traces"][0]["steps"].size(), 5) << source;
    EXPECT_THAT(report["traces"][0]["steps"][2]["busy_ns"], Near(run.ranks[0].truth.steps[2].gpu.busy_ns)) << source;
    EXPECT_THAT(report["notes"].dump(), HasSubstr("no step markers"));
  }
}

TEST(Steps, TheLayersOfOnePassAreNotSteps) {
  synth::Options options = Few(12);
  options.markers = options.stacks = options.graph = false;
  options.steps = synth::Steps(1, 0);
  EXPECT_THAT(SyntheticRun(options).Explain()["traces"][0]["steps"].size(), 1);
}

TEST(Steps, ASlowStepIsAnOutlierAndALongPromptIsNot) {
  synth::Options options = Few();
  options.steps = synth::Steps(3, 8);
  options.steps[1].tokens = 16384;
  options.slow_steps = {{.index = 6, .factor = 2}};
  const Json stages = SyntheticRun(options).Explain()["traces"][0]["stages"];
  EXPECT_THAT(stages[0]["outliers"], IsEmpty());
  EXPECT_THAT(stages[1]["outliers"], ElementsAre(6));
}

}  // namespace
}  // namespace stepscope::test
