// Tests what findings say and how they are ranked, given a typical request, an unprofiled result or server settings.
#include "tests/support/reports.h"

namespace stepscope::test {
namespace {

using testing::AllOf;

const Json kHopper =
    Json::parse(R"({"deviceProperties": [{"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9}]})");

struct TimedKernel {
  std::string kernel;
  double micros = 5;
};

// Returns steps of `layers` layers whose kernels are queued in advance. The marker chooses the engine:
// "step[DECODE bs=8]" is SGLang's, and "execute_context_0(0)_generation_8(8)" is vLLM's.
class Steps : public SmallTrace {
 public:
  Steps& Add(const std::string& marker, int steps, int layers, const std::vector<TimedKernel>& layer) {
    for (int step = 0; step < steps; ++step) {
      Range(marker, host_, 3).Call("cudaGraphLaunch", host_ + 1, 1);
      host_ += 4;
      for (int i = 0; i < layers; ++i) {
        for (const auto& [kernel, micros] : layer) Kernel(kernel, std::exchange(device_, device_ + micros), micros);
      }
    }
    return *this;
  }

 private:
  double host_ = 0, device_ = 100;
};

Json TriageOf(const SmallTrace& trace, const Json& metadata = kHopper, const char* server_args = nullptr) {
  const TemporaryFolder folder;
  if (server_args != nullptr) folder.Write("server_args.json", server_args);
  return Report("triage", {folder.Write("trace.json", trace.Text(metadata))});
}

std::string StateOf(const Json& report, const char* name) {
  return Where(report["traces"][0]["setup"], "name", name).at(0)["state"];
}

// A prefill step takes 100 ms, and half of it is a large copy. A decode step of 10 requests takes 5 ms, of which the
// host causes 1 ms.
class Workloads : public testing::Test {
 protected:
  Workloads() {
    SmallTrace trace;
    trace.Range("step[EXTEND bs=1 toks=1000]", 0, 20)
        .Launch("direct_copy_kernel_cuda", 1, 10, 50'000)
        .Launch("gemm", 10, 50'010, 50'000);
    for (int step = 0; step < 5; ++step) {
      const double time = 101'005 + 5000 * step;
      trace.Range("step[DECODE bs=10]", time - 1, 10).Launch("gemm", time, time + 5, 4000);
    }
    trace_ = folder_.Write("run/trace.json", trace.Text());
  }

  Json With(std::vector<std::string> flags) const {
    flags.push_back(trace_);
    return Report("triage", flags);
  }
  Json WithResult(std::string_view text) const { return With({"--benchmark", folder_.Write("result.jsonl", text)}); }
  static Json Unprofiled(const Json& report) { return report["traces"][0]["stages"][1]["unprofiled_ns"]; }

  TemporaryFolder folder_;
  std::string trace_;
};

TEST_F(Workloads, RankFindingsByHowOftenTheirStageRuns) {
  // A request takes 100 ms of prefill, and 1,000 tenths of a decode step.
  const Json chat = With({"--workload", "1000:1001"});
  EXPECT_EQ(chat["workload"], Json({{"source", "flag"}, {"input_tokens", 1000}, {"output_tokens", 1001}}));
  EXPECT_THAT(Each(chat["findings"], "kind"), ElementsAre("host", "copy"));
  EXPECT_THAT(Each<double>(chat["findings"], "gain"), ElementsAre(Near(99.5 / 600), Near(50.0 / 600)));
  EXPECT_THAT(Each(With({"--workload", "8000:20"})["findings"], "kind"), ElementsAre("copy", "host"));
  EXPECT_EQ(With({})["workload"]["source"], "default");
  EXPECT_THAT(RunStepscope({"triage", trace_}).out, HasSubstr("1024 tokens in and 1024 out"));
}

TEST_F(Workloads, ThatAreNotTwoCountsAreRefused) {
  for (const char* text : {"2048", "0:5", "a:b", "1:2:3", "1.5:2", "99999999999:1"}) {
    const Outcome outcome = RunStepscope({"triage", trace_, "--workload", text});
    EXPECT_EQ(outcome.status, 2) << text;
    EXPECT_THAT(outcome.err, HasSubstr("IN:OUT")) << text;
  }
}

TEST_F(Workloads, HostFindingsLoseWhatTheProfilerAdded) {
  const auto host = [](const Json& report) { return Where(report["findings"], "kind", "host"); };
  EXPECT_EQ(host(With({})).at(0)["unconfirmed"], true);
  EXPECT_THAT(host(With({}))[0]["evidence"], HasSubstr("unconfirmed"));
  const auto with_step = [&](double ms) {
    return WithResult(fmt::format(
        R"({{"completed": 2, "total_input_tokens": 8, "total_output_tokens": 200, "median_itl_ms": {}}})", ms));
  };
  const Json partly = host(with_step(4.4)).at(0);
  EXPECT_THAT(partly["saving_ns"], Near(395'000, 0.001));
  EXPECT_EQ(partly["unconfirmed"], false);
  EXPECT_THAT(host(with_step(4)), IsEmpty());
  EXPECT_TRUE(Unprofiled(with_step(9)).is_null());
  EXPECT_THAT(Each(with_step(9)["notes"], "code"), Contains("unprofiled_mismatch"));
}

TEST_F(Workloads, ComeFromEachClientsResult) {
  for (
      const char* text :
      {// SGLang's one_batch_server, one_batch and serving; vLLM's; ours, as Windows saves a sweep.
       R"({"batch_size": 10, "input_len": 500, "output_len": 101, "latency": 0.9, "last_ttft": 0.45, "acc_length": -1.0})",
       R"({"batch_size": 10, "input_len": 500, "output_len": 101, "prefill_latency": 0.45, "median_decode_latency": 0.0045})",
       R"({"request_rate": Infinity, "completed": 4, "total_input_tokens": 2000, "total_output_tokens": 404, "concurrency": 9.6, "median_itl_ms": 4.5, "median_tpot_ms": 5.2, "accept_length": null})",
       "{\n\"request_rate\": \"inf\", \"completed\": 4, \"total_input_tokens\": 2000, \"total_output_tokens\": 404,\n"
       "\"max_concurrency\": 10, \"median_tpot_ms\": 4.5\n}",
       "\xEF\xBB\xBF"
       R"({"completed": 1, "total_input_tokens": 500, "total_output_tokens": 101, "max_concurrency": 10, "median_itl_ms": 4.5})"
       "\r\n"
       R"({"completed": 1, "total_input_tokens": 7, "total_output_tokens": 7, "max_concurrency": 64, "median_itl_ms": 4.9})"
       "\r\n"}) {
    const Json report = WithResult(text);
    EXPECT_EQ(report["workload"], Json({{"source", "benchmark"}, {"input_tokens", 500}, {"output_tokens", 101}}))
        << text;
    EXPECT_EQ(Unprofiled(report), 4'500'000) << text;
  }
}

TEST(Deployments, ABenchmarkDoesNotDivideOneServersTimeWithAnother) {
  const TemporaryFolder folder;
  synth::WriteRun({.layers = synth::Layers(2), .steps = synth::Steps(3, 0)}, folder.path() / "run/prefill");
  synth::WriteRun({.layers = synth::Layers(2), .steps = synth::Steps(0, 3)}, folder.path() / "run/decode");
  for (const std::string role : {"prefill", "decode"})
    folder.Write("run/" + role + "/server_args.json", Json{{"disaggregation_mode", role}}.dump());
  const std::string result = folder.Write(
      "result.jsonl", R"({"batch_size": 32, "input_len": 500, "output_len": 101, "latency": 0.9, "last_ttft": 0.45})");
  const Json report = Report("triage", {folder.path() / "run", "--benchmark", result});
  ASSERT_EQ(report["servers"].size(), 2);
  for (const Json& trace : report["traces"]) EXPECT_EQ(trace["stages"][0]["workload_share"], 1.0) << trace["server"];
}

TEST_F(Workloads, ComeFromAProfilesFolder) {
  folder_.Write(
      "run/unprofiled.json",
      R"({"schema": "stepscope.unprofiled/1", "input_tokens": 1000, "output_tokens": 64, "prefill_ns": 90000000})");
  const Json report = With({});
  EXPECT_EQ(report["workload"], Json({{"source", "profile"}, {"input_tokens", 1000}, {"output_tokens", 64}}));
  EXPECT_EQ(report["traces"][0]["stages"][0]["unprofiled_ns"], 90'000'000);
}

TEST_F(Workloads, AResultThatCannotServeIsRefusedWithItsCause) {
  const auto refusal = [&](std::string_view text) {
    const Outcome outcome = RunStepscope({"triage", trace_, "--benchmark", folder_.Write("result", text)});
    EXPECT_EQ(outcome.status, 2) << text;
    return outcome.err;
  };
  for (const char* text : {"", "a,b\n1,2\n", "[1]", R"({"runs": 3})", R"({"avg_latency": 2})",
                           R"({"batch_size": "x", "input_len": 1e300})"}) {
    EXPECT_THAT(refusal(text), HasSubstr("holds no benchmark result"));
  }
  EXPECT_THAT(refusal(R"({"profiled": true, "completed": 1, "total_input_tokens": 5, "total_output_tokens": 5})"),
              HasSubstr("under the profiler"));
}

const std::vector<TimedKernel> kSplitAllReduce = {
    {"gemm", 20}, {"cross_device_reduce_1stage"}, {"FusedAddRMSNormKernel"}};

TEST(Setup, AFusionIsAdvisedOnlyWhereItIsOffAndCanApply) {
  const Steps decode = Steps().Add("step[DECODE bs=8]", 3, 4, kSplitAllReduce);
  const Json off = TriageOf(decode);
  EXPECT_EQ(StateOf(off, "all_reduce_norm_fusion"), "off");
  EXPECT_EQ(off["findings"].at(0)["change"]["flags"], Json::array({"--flashinfer-allreduce-fusion-backend", "auto"}));

  const Json a100 = Json::parse(R"({"deviceProperties": [{"id": 0, "name": "NVIDIA A100", "computeMajor": 8}]})");
  const Steps prefill = Steps().Add("step[EXTEND bs=1 toks=4096]", 3, 4, kSplitAllReduce);
  for (const Json& report : {TriageOf(decode, kHopper, R"({"flashinfer_allreduce_fusion_backend": "auto"})"),
                             TriageOf(decode, a100), TriageOf(prefill)}) {
    EXPECT_THAT(report["findings"].dump() + report["traces"][0]["stages"].dump(),
                Not(HasSubstr("--flashinfer-allreduce")));
  }
}

TEST(Setup, AnOlderReleaseIsNotGivenAFlagThatItLacks) {
  const Steps decode = Steps().Add("step[DECODE bs=8]", 3, 4, kSplitAllReduce);
  const Json old = TriageOf(decode, kHopper, R"({"version": "0.5.9"})")["findings"].at(0);
  EXPECT_THAT(old["action"], HasSubstr("needs SGLang 0.5.14 or later, and this is 0.5.9"));
  EXPECT_THAT(old["change"].dump(), Not(HasSubstr("--flashinfer")));
  EXPECT_THAT(TriageOf(decode, kHopper, R"({"version": "1.0.1"})")["findings"].at(0)["change"]["flags"],
              Not(IsEmpty()));
}

TEST(Setup, VllmsCompilerPassesAreNotAdvisedForAModelThatItDoesNotCompile) {
  const auto report = [](const std::string& model) {
    Steps steps = Steps().Add("execute_context_0(0)_generation_8(8)", 3, 4, kSplitAllReduce);
    return TriageOf(steps.Frame("nn.Module: " + model + "_0", 0, 3)).dump();
  };
  EXPECT_THAT(report("LlamaForCausalLM"), HasSubstr("fuse_allreduce_rms=true"));
  EXPECT_THAT(report("Qwen3_5ForCausalLM"), AllOf(Not(HasSubstr("fuse_allreduce_rms=true")), HasSubstr("breakable")));
}

TEST(Setup, AFusionThatRunsInDecodeIsOnAndItsCapIsNamed) {
  const Steps prefill = Steps().Add("step[EXTEND bs=1 toks=4096]", 2, 4, kSplitAllReduce);
  const Steps decode =
      Steps().Add("step[DECODE bs=8]", 3, 4, {{"gemm", 20}, {"allreduce_fusion_kernel_oneshot_lamport"}});
  const TemporaryFolder folder;
  folder.Write("prefill/a.json", prefill.Text(kHopper));
  folder.Write("decode/a.json", decode.Text(kHopper));
  const Json report = Report("triage", {folder.path()});
  for (const Json& trace : report["traces"])
    EXPECT_EQ(Where(trace["setup"], "name", "all_reduce").at(0)["state"], "on");
  EXPECT_THAT(report["findings"], IsEmpty());
  EXPECT_THAT(report["notes"].dump(), HasSubstr("up to 2048 tokens, and these have 4096"));
}

TEST(Setup, AFlagThatOnlySomeModelsReadFollowsTheModelsClass) {
  const auto report = [](const std::string& model) {
    Steps steps =
        Steps().Add("step[DECODE bs=8]", 3, 4, {{"gemm", 20}, {"fused_qknorm_warp"}, {"fused_rope_store_kernel"}});
    return TriageOf(steps.Frame("nn.Module: " + model + "_0", 0, 3));
  };
  EXPECT_EQ(report("Qwen3MoeModel")["findings"].at(0)["change"]["flags"], Json::array({"--enable-fused-qk-norm-rope"}));
  EXPECT_THAT(report("Gemma3ForCausalLM").dump(), Not(HasSubstr("--enable-fused-qk-norm-rope")));
}

TEST(Setup, GraphsThatAreOnAreMadeLargerAndOverlapIsNotAdvisedTwice) {
  const SyntheticRun run(
      {.layers = synth::Layers(4), .steps = synth::Steps(0, 4, 600), .graph = false, .host_per_launch = 200'000});
  EXPECT_THAT(run.Triage()["findings"][0]["change"]["remove"], Contains("--disable-decode-cuda-graph"));
  run.Write("server_args.json", R"({"disable_decode_cuda_graph": false})");
  const Json report = run.Triage();
  EXPECT_EQ(report["findings"][0]["change"]["flags"], Json::array({"--cuda-graph-max-bs-decode", "600"}));
  EXPECT_EQ(StateOf(report, "overlap_scheduling"), "on");
  EXPECT_THAT(report["findings"].dump() + report["traces"][0]["stages"].dump(),
              Not(HasSubstr("--disable-overlap-schedule")));
}

TEST(CostlyThings, AttentionAsMatmulSoftmaxMatmul) {
  const std::vector<TimedKernel> layer = {
      {"nvjet_tst_64x8", 100},
      {"void at::native::vectorized_elementwise_kernel<4, at::native::MulFunctor<float>>(int)", 150},
      {"void at::native::(anonymous namespace)::cunn_SoftMaxForward<4, float>(float*)", 500},
      {"void at::native::unrolled_elementwise_kernel<at::native::direct_copy_kernel_cuda>(int)", 20},
      {"nvjet_tst_32x8", 100},
      {"act_and_mul_kernel", 130}};
  const Json first = TriageOf(Steps().Add("ProfilerStep#1", 3, 4, layer))["findings"].at(0);
  EXPECT_THAT(first["title"], HasSubstr("matmul, softmax, matmul"));
  EXPECT_THAT(first["evidence"], HasSubstr("87.0%"));
  EXPECT_THAT(first["action"], HasSubstr("scaled_dot_product_attention"));
  EXPECT_THAT(first["saving_ns"], Near(4 * 670'000, 0.001));
}

TEST(CostlyThings, CopiesCountOnlyWhereEachIsLarge) {
  const auto copies = [](double micros) {
    return Where(TriageOf(Steps().Add("step[DECODE bs=8]", 3, 4,
                                      {{"gemm", micros}, {"Memcpy HtoD (Pageable -> Device)", micros}}))["findings"],
                 "kind", "copy");
  };
  EXPECT_THAT(copies(400).at(0)["action"], HasSubstr("pinned memory"));
  EXPECT_THAT(copies(400)[0]["saving_ns"], Near(1.6e6, 0.001));
  EXPECT_THAT(copies(4), IsEmpty());
}

TEST(CostlyThings, AKernelForAnOlderGpuDependsOnTheDevice) {
  const Steps steps =
      Steps().Add("step[EXTEND bs=1 toks=4096]", 3, 4, {{"cutlass_80_tensorop_bf16_s16816gemm_bf16_128x128", 900}});
  const auto on = [&](int major) {
    Json device = kHopper;
    device["deviceProperties"][0]["computeMajor"] = major;
    return Each(TriageOf(steps, device)["findings"], "kind");
  };
  EXPECT_THAT(on(9), ElementsAre("architecture"));
  EXPECT_THAT(on(8), IsEmpty());
  EXPECT_THAT(on(12), IsEmpty());
}

// Returns steps of 2 ms, of which the first half is spent in `first` with the GPU idle.
Json FindingsAfter(const char* category, const std::string& first, bool compiled_launches = false) {
  SmallTrace trace;
  for (int step = 0; step < 4; ++step) {
    const double time = 2000.0 * step;
    trace.Range(fmt::format("ProfilerStep#{}", step), time, 1999).Host(category, first, time + 1, 990);
    if (compiled_launches) trace.Host("cpu_op", "Torch-Compiled Region: 0/0", time + 995, 1000);
    for (int i = 0; i < 10; ++i)
      trace.Launch("gemm", time + 1000 + 100 * i, time + 1005 + 100 * i, compiled_launches ? 20 : 95);
  }
  return trace.Triage()["findings"];
}

TEST(CostlyThings, GuardsAnUngraphedRegionAndAWaitForInput) {
  const Json compiled = FindingsAfter("cpu_op", "TorchDynamo Cache Lookup", true);
  EXPECT_THAT(Each(compiled, "kind"), ElementsAre("guards", "host"));
  EXPECT_THAT(compiled[0]["saving_ns"], Near(990'000));
  EXPECT_THAT(compiled[1]["evidence"], HasSubstr("compiled, but runs without a graph"));
  EXPECT_THAT(compiled[1]["action"], HasSubstr("reduce-overhead"));

  const Json loading = FindingsAfter("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__");
  EXPECT_THAT(Each(loading, "kind"), ElementsAre("input"));
  EXPECT_THAT(loading[0]["saving_ns"], Near(990'000));
}

TEST(Findings, WithNoneTheReportSaysHowMuchWasNotJudged) {
  const Json report = TriageOf(Steps().Add("step[DECODE bs=8]", 3, 4, {{"gemm", 75}, {"rms_norm_kernel", 25}}));
  EXPECT_THAT(report["findings"], IsEmpty());
  EXPECT_EQ(report["traces"][0]["stages"][0]["not_judged_ns"], 300'000);
  EXPECT_THAT(report["notes"][0]["message"],
              AllOf(HasSubstr("75.0% of a decode step could not be checked"), HasSubstr("shapes")));
}

}  // namespace
}  // namespace stepscope::test
