#include <cstdlib>

#include "base/core/files.h"
#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

std::string ConfigOf(const std::string& model) { return DataPath("model_configs/" + model); }

Json Floors(const std::string& trace, std::vector<std::string> flags = {}) {
  flags.insert(flags.end(), {"--only", "floor", trace});
  return FirstTrace("explain", flags)["floor"];
}

Json RoleIn(const Json& floor, const std::string& role) {
  return Where(floor["parts"], "role", '"' + role + '"').at(0);
}

class PublicFloors : public testing::Test {
  void SetUp() override { SKIP_WITHOUT_DATA(); }
};

TEST_F(PublicFloors, DenseDecode) {
  const Json floor = Floors(Public("sglang_decode"), {"--model-config", ConfigOf("Qwen3-8B")}).at(0);
  EXPECT_EQ(floor["bytes"], 19'970'539'520);
  EXPECT_EQ(floor["flops"], 503'695'605'760);
  EXPECT_EQ(RoleIn(floor, "attention")["bytes"], 147'456LL * 32'785);
  EXPECT_THAT(floor["floor_ns"], Near(3.768e6, 0.001));
  EXPECT_THAT(floor["mbu"], Near(0.359, 0.01));
  EXPECT_EQ(floor["even_routing_ns"], nullptr);
  EXPECT_EQ(Sum(floor["parts"], "bytes"), floor["bytes"]);
  EXPECT_EQ(Sum(floor["ladder"], "ns"), floor["step_ns"]);
}

TEST_F(PublicFloors, DensePrefill) {
  const Json floor = Floors(Public("sglang_prefill"), {"--model-config", ConfigOf("Qwen3-8B/config.json")}).at(0);
  EXPECT_EQ(floor["flops"], 218'035'739'688'960);
  EXPECT_THAT(floor["floor_ns"], Near(166.8e6, 0.001));
  EXPECT_THAT(floor["mfu"], Near(0.338, 0.01));
}

TEST_F(PublicFloors, ExpertsAndWindows) {
  const std::vector<std::string> flags = {"--model-config", ConfigOf("gpt-oss-20b"), Public("vllm_decode")};
  const Json floor = FirstTrace("explain", flags)["floor"].at(0);
  EXPECT_EQ(RoleIn(floor, "experts")["bytes"], 24 * 4 * 13'219'200);
  EXPECT_EQ(RoleIn(floor, "attention")["bytes"], 1'454'456'832);
  EXPECT_THAT(floor["even_routing_bytes"], Near(13.902e9, 0.0001));
  EXPECT_THAT(floor["even_routing_ns"], Near(2.623e6, 0.001));
  EXPECT_THAT(floor["floor_ns"], Near(0.974e6, 0.001));
  const Json finding = Report("triage", flags)["findings"].at(0);
  EXPECT_EQ(finding["kind"], "rate");
  EXPECT_EQ(finding["rows"], Json::array({"experts"}));
}

void ExpectFloorsBelowTimes(const std::string& trace, const std::vector<std::string>& flags) {
  const Json floors = Floors(trace, flags);
  ASSERT_THAT(floors, Not(IsEmpty())) << trace;
  for (const Json& floor : floors) {
    EXPECT_LT(floor["floor_ns"], floor["step_ns"]) << trace;
    // A part whose floor exceeded its time would be left out.
    EXPECT_THAT(floor["notes"].dump(), Not(HasSubstr("less than the"))) << trace;
  }
}

TEST_F(PublicFloors, NoneExceedsItsTime) {
  for (const char* name : {"sglang_decode", "sglang_prefill"})
    ExpectFloorsBelowTimes(Public(name), {"--model-config", ConfigOf("Qwen3-8B")});
  for (const char* name : {"vllm_decode", "vllm_piecewise", "vllm_rtx3090_a", "vllm_rtx3090_b"})
    ExpectFloorsBelowTimes(Public(name), {"--model-config", ConfigOf("gpt-oss-20b")});
  const char* folder = std::getenv("STEPSCOPE_MORE_TRACES");
  if (folder == nullptr) return;
  const std::filesystem::path more = folder;
  for (const char* name : {"sglang_h200_decode", "sglang_h200_merged", "sglang_mi325x_prefill"})
    ExpectFloorsBelowTimes(more / name, {"--model-config", ConfigOf("DeepSeek-R1")});
  ExpectFloorsBelowTimes(more / "vllm_mi300x_pieces", {"--model-config", ConfigOf("Meta-Llama-3.1-70B")});
  ExpectFloorsBelowTimes(more / "sglang_gb300", {"--model-config", ConfigOf("Qwen3-30B-A3B"), "--context", "2048"});
}

TEST_F(PublicFloors, AnotherModelsConfigIsAWarning) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"sglang_decode", "Qwen3-0.6B", "28 layers, and the trace has 36"},
      {"vllm_b200", "Qwen3-8B", "0 layers with experts, and the trace has 36"}};
  for (const auto& [trace, model, cause] : cases) {
    const Json report = Report("explain", {Public(trace), "--model-config", ConfigOf(model)});
    EXPECT_THAT(report["traces"][0]["floor"], IsEmpty());
    EXPECT_THAT(Where(report["warnings"], "code", "config_mismatch").at(0)["message"], HasSubstr(cause));
    EXPECT_EQ(RunStepscope({"triage", Public(trace), "--model-config", ConfigOf(model), "--strict"}).status, 2);
  }
}

TEST_F(PublicFloors, AnUnquantisedHeadNeedsNoConfig) {
  const Json head = Where(Report("triage", {Public("vllm_rtx3090_a")})["findings"], "rows", "lm_head").at(0);
  EXPECT_EQ(head["kind"], "precision");
  EXPECT_EQ(head["may_cost_accuracy"], true);
  EXPECT_THAT(head["saving_ns"], Near(665e3));
  EXPECT_THAT(Where(Report("triage", {Public("sglang_decode")})["findings"], "kind", "precision"), IsEmpty());
}

synth::Options Modelled(std::vector<synth::Step> steps = synth::Steps(0, 4)) {
  return {.layers = synth::Layers(4), .steps = std::move(steps), .model_config = true};
}

std::filesystem::path ConfigIn(const SyntheticRun& run) { return run.path() / "synthetic/Qwen3-like/config.json"; }

void Edit(const std::filesystem::path& file, const Json& changes) {
  Json json = Json::parse(ReadFile(file));
  json.update(changes);
  WriteFileAtomically(file, json.dump());
}

TEST(Floor, MissingLengthsLeaveOutAttentionAndNameTheFlag) {
  const SyntheticRun run(Modelled());
  const Json partial = Floors(run.path()).at(0), whole = Floors(run.path(), {"--context", "1024"}).at(0);
  EXPECT_EQ(partial["complete"], false);
  EXPECT_EQ(RoleIn(partial, "attention")["bytes"], nullptr);
  EXPECT_THAT(partial["notes"].dump(), HasSubstr("--context"));
  EXPECT_EQ(whole["complete"], true);
  EXPECT_EQ(whole["bytes"].get<std::int64_t>() - partial["bytes"].get<std::int64_t>(), 4LL * 32 * 1024 * 4096);
  EXPECT_THAT(Each(Report("explain", {run.path(), "--context", "2500"})["warnings"], "code"),
              Contains("lengths_mismatch"));
}

TEST(Floor, AnUnknownArchitectureKeepsItsWeights) {
  const SyntheticRun run(Modelled());
  Edit(ConfigIn(run), {{"model_type", "novel"}, {"hidden_act", "silu"}});
  const Json floor = Floors(run.path(), {"--context", "1024"}).at(0);
  EXPECT_EQ(RoleIn(floor, "down")["bytes"], 4 * 4096 * 12288 * 2);
  EXPECT_EQ(RoleIn(floor, "attention")["floor_ns"], nullptr);
  EXPECT_THAT(floor["notes"].dump(), HasSubstr("novel"));
}

TEST(Floor, TheConfigIsFoundBesideTheTracesOrInTheCache) {
  const SyntheticRun run(Modelled());
  const TemporaryFolder home;
  const std::string config = ReadFile(ConfigIn(run));
  std::filesystem::remove(ConfigIn(run));
  const auto explain = [&] {
    return RunProgram({"env", "-u", "HF_HUB_CACHE", "HF_HOME=" + home.path().string(), ProgramPath(), "explain",
                       "--only", "floor", run.path()})
        .out;
  };
  EXPECT_THAT(explain(), HasSubstr("--model-config"));
  home.Write("hub/models--synthetic--Qwen3-like/refs/main", "abc");
  home.Write("hub/models--synthetic--Qwen3-like/snapshots/old/config.json", "{}");
  home.Write("hub/models--synthetic--Qwen3-like/snapshots/abc/config.json", "\xEF\xBB\xBF" + config);
  EXPECT_THAT(explain(), testing::AllOf(HasSubstr("snapshots/abc"), HasSubstr("MBU")));
  run.Write("config.json", config);
  EXPECT_THAT(explain(), testing::AllOf(Not(HasSubstr("snapshots")), HasSubstr("MBU")));
  run.Write("config.json", "{}");
  EXPECT_THAT(Each(run.Triage()["warnings"], "code"), ElementsAre("unreadable_config"));
  for (const std::string& name : {std::string("nobody/nothing"), run.path().string()})
    EXPECT_EQ(RunStepscope({"triage", run.path(), "--model-config", name}).status, 2);
}

TEST(Floor, FollowsTheServersArguments) {
  synth::Options options = Modelled();
  options.layers = synth::Layers(4, {synth::LayerKind::kMoe});
  options.tensor = 2;
  const SyntheticRun run(options);
  const auto bytes = [&](const char* role) {
    return RoleIn(Floors(run.path(), {"--context", "256"}).at(0), role)["bytes"].get<double>();
  };
  const double qkv = bytes("qkv"), cache = bytes("attention"), experts = bytes("experts");
  EXPECT_EQ(qkv, 4 * 4096 * 6144);
  // The generator's kernels name a 16-bit cache, but the server's settings take precedence.
  Edit(run.path() / "server_args.json", {{"kv_cache_dtype", "fp8_e4m3"}});
  EXPECT_EQ(bytes("attention"), cache / 2);
  Edit(run.path() / "server_args.json", {{"attn_dp_size", 2}, {"quantization", "fp8"}});
  EXPECT_EQ(bytes("qkv"), qkv);
  EXPECT_EQ(bytes("attention"), cache);
  EXPECT_EQ(bytes("experts"), experts / 2);
}

TEST(Floor, AClientsConcurrencyIsNotTheBatchOfEachReplica) {
  synth::Options options = Modelled();
  options.markers = false;
  const TemporaryFolder folder;
  for (const int port : {1, 2}) {
    const std::filesystem::path replica = folder.path() / "run" / std::to_string(port);
    synth::WriteRun(options, replica);
    Edit(replica / "server_args.json", {{"port", port}});
  }
  const std::string one = folder.path() / "run/1";
  const Json floor = Floors(one).back();
  const Json result = {{"completed", 1},
                       {"total_input_tokens", 100},
                       {"total_output_tokens", 100},
                       {"max_concurrency", 8},
                       {"median_itl_ms", floor["step_ns"].get<double>() / 1e6}};
  const std::vector<std::string> flags = {"--benchmark", folder.Write("result.jsonl", result.dump())};
  EXPECT_EQ(Floors(one, flags).back()["batch"], 8);
  EXPECT_EQ(Floors(folder.path() / "run", flags).back()["batch"], nullptr);
}

TEST(Floor, EachStageOfAPipelineHasItsOwn) {
  synth::Options options = Modelled();
  options.pipeline = 2;
  const Json traces = SyntheticRun(options).Explain()["traces"];
  EXPECT_EQ(RoleIn(traces[0]["floor"].at(0), "down")["bytes"], 2 * 4096 * 12288 * 2);
  EXPECT_THAT(Each(traces[0]["floor"][0]["parts"], "role"), Not(Contains("lm_head")));
  EXPECT_THAT(Each(traces[1]["floor"].at(0)["parts"], "role"), Contains("lm_head"));
}

Json FindingsOfKind(const synth::Options& options, const char* kind, const char* context = "1024") {
  return Where(Report("triage", {SyntheticRun(options).path(), "--context", context})["findings"], "kind", kind);
}

TEST(FloorFindings, NoneForAnOrdinaryRun) {
  for (const char* kind : {"rate", "precision", "kv_cache", "floor"})
    EXPECT_THAT(FindingsOfKind(Modelled(), kind), IsEmpty());
}

TEST(FloorFindings, ASlowRoleInAGraph) {
  synth::Options options = Modelled();
  options.regressions = {{"MergedColumnParallelLinear", 4}};
  const Json findings = FindingsOfKind(options, "rate");
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0]["rows"], Json::array({"gate_up"}));
  const auto period = [](const synth::Options& of) {
    return SyntheticRun(of).Triage()["traces"][0]["stages"][0]["period_ns"].get<double>();
  };
  EXPECT_THAT(findings[0]["saving_ns"], Near(period(options) - period(Modelled()), 0.1));
}

TEST(FloorFindings, CacheReadsThatDominate) {
  const Json finding =
      FindingsOfKind(Modelled(std::vector(4, synth::Step{.context = 16384})), "kv_cache", "16384").at(0);
  EXPECT_EQ(finding["change"]["flags"], Json::array({"--kv-cache-dtype", "fp8_e4m3"}));
  EXPECT_EQ(finding["may_cost_accuracy"], true);
}

TEST(FloorFindings, AStepNearItsFloor) {
  synth::Options options = Modelled(std::vector(4, synth::Step{.batch = 1, .context = 16}));
  options.model = {.hidden = 16384, .heads = 128, .intermediate = 53248};
  options.regressions = {{"nvjet", 0.82}};
  const Json finding = FindingsOfKind(options, "floor", "16").at(0);
  EXPECT_THAT(finding["action"], testing::AllOf(HasSubstr("larger batch"), HasSubstr("accuracy")));
  EXPECT_EQ(finding["change"]["flags"], Json::array({"--quantization", "fp8"}));
}

}  // namespace
}  // namespace stepscope::test
