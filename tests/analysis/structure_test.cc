// Tests that passes, layers and roles follow from the sequence of kernels, and do not hang on any one name.
#include <cstdlib>

#include "tests/analysis/timelines.h"
#include "tests/support/reports.h"
#include "trace/timeline/build.h"

namespace stepscope::test {
namespace {

constexpr const char* kDeepEpBase = "unmarked/deepep_base/forward_decode_0";
constexpr const char* kDeepEpOverlap = "unmarked/deepep_overlap/forward_decode_0";

// Kernels, launches and markers, without anything that could stand in for a kernel's name.
model::Trace BareTrace(const std::filesystem::path& path) {
  const auto strip = [](const timeline::Timeline& timeline) {
    model::Trace bare = *timeline.trace;
    for (model::Thread& thread : bare.threads) thread = {thread.pid, thread.tid, {}, {}, thread.annotations};
    return bare;
  };
  return ReadPath(path, strip).traces.at(0).second;
}

model::Trace Renamed(model::Trace trace, std::string_view from, std::string_view to) {
  auto names = std::make_shared<model::NamePool>();
  for (const std::string_view name : trace.names->all()) names->Intern(name);
  const model::NameId old_name = names->Intern(from), new_name = names->Intern(to);
  for (model::GpuEvent& event : trace.gpu) {
    if (event.name == old_name) event.name = new_name;
  }
  trace.names = std::move(names);
  return trace;
}

// The number of layers in each pass of each step.
std::vector<std::vector<std::size_t>> ShapeOf(const timeline::Timeline& timeline) {
  std::vector<std::vector<std::size_t>> steps;
  for (const auto& structure : timeline.structures) {
    steps.emplace_back();
    for (const passes::Pass& pass : structure->passes) steps.back().push_back(pass.layers.size());
  }
  return steps;
}

// Counts the launches of other kernels whose role changed. The sampler's copies are glue if it is not recognised, and
// that is not counted.
int ChangedRoles(const timeline::Timeline& before, const timeline::Timeline& after, std::string_view renamed) {
  const auto is_minor = [](llm::Role role) { return role == llm::Role::kGlue || role == llm::Role::kSampling; };
  int changed = 0;
  for (model::Row row = 0; row < before.roles.size(); ++row) {
    const llm::Role was = before.roles[row], is = after.roles[row];
    if (was != is && !(is_minor(was) && is_minor(is)) && before.KernelOf(row).name != renamed) ++changed;
  }
  return changed;
}

// Other kernels may lose their roles only with a kernel whose name contains `needed`.
void ExpectToSurviveEachUnknownName(const std::filesystem::path& path, int layers, std::string_view needed = {}) {
  SCOPED_TRACE(path);
  const model::Trace trace = BareTrace(path);
  const timeline::Timeline before = timeline::BuildTimeline(trace, BuiltIn());
  ASSERT_EQ(layers::FindLayers(before).count, layers);
  for (const timeline::Kernel& kernel : before.kernels) {
    if (kernel.is_transfer) continue;
    const model::Trace renamed = Renamed(trace, kernel.name, "novel");
    const timeline::Timeline after = timeline::BuildTimeline(renamed, BuiltIn());
    EXPECT_EQ(ShapeOf(after), ShapeOf(before)) << kernel.label;
    if (!needed.empty() && stepscope::Contains(kernel.name, needed)) continue;
    EXPECT_EQ(ChangedRoles(before, after, kernel.name), 0) << kernel.label;
  }
}

TEST(Structure, SurvivesEachUnknownNameInPublicTraces) {
  SKIP_WITHOUT_DATA();
  const std::pair<const char*, int> traces[] = {{"traces/sglang_decode/sglang_Qwen3-8B_decode.json.gz", 36},
                                                {"traces/vllm_decode/graph_execution.json.gz", 24},
                                                {"traces/vllm_piecewise/graph_execution.json.gz", 24},
                                                {"traces/vllm_b200", 36},
                                                {"traces/transformers_h100", 24},
                                                {"traces/transformers_mi300", 24},
                                                {kDeepEpBase, 61},
                                                {kDeepEpOverlap, 61}};
  for (const auto& [name, layers] : traces) ExpectToSurviveEachUnknownName(DataPath(name), layers);
}

TEST(Structure, SurvivesEachUnknownNameInProductionTraces) {
  const char* folder = std::getenv("STEPSCOPE_MORE_TRACES");
  if (folder == nullptr) GTEST_SKIP() << "needs the traces of more-traces.tsv; set STEPSCOPE_MORE_TRACES";
  const std::pair<const char*, int> traces[] = {{"sglang_gb300/bs16-TP-0.trace.json.gz", 48},
                                                {"sglang_h200_decode", 61},
                                                {"sglang_mi325x_prefill", 61},
                                                {"vllm_mi300x_pieces", 80},
                                                {"vllm_rtx3060_graph", 28},
                                                {"transformers_rtx3060", 28}};
  for (const auto& [name, layers] : traces)
    ExpectToSurviveEachUnknownName(std::filesystem::path(folder) / name, layers);
  // Without its only sampling kernel, a GEMM between two passes could be an image encoder's projection.
  ExpectToSurviveEachUnknownName(std::filesystem::path(folder) / "tiny_llama_before", 2, "ArgMax");
}

TEST(Structure, AttentionNamedLikeAnExpertKernelIsStillAttention) {
  SKIP_WITHOUT_DATA();
  const model::Trace trace = BareTrace(DataPath(kDeepEpBase));
  const timeline::Timeline before = timeline::BuildTimeline(trace, BuiltIn());
  const auto attention = std::ranges::find_if(
      before.kernels, [](const auto& kernel) { return stepscope::Contains(kernel.name, "BatchMLAPageAttention"); });
  ASSERT_NE(attention, before.kernels.end());
  const model::Trace renamed = Renamed(trace, attention->name, "acme_moe_kernel");
  const timeline::Timeline after = timeline::BuildTimeline(renamed, BuiltIn());
  EXPECT_EQ(ShapeOf(after), ShapeOf(before));
  EXPECT_EQ(after.roles, before.roles);
  const auto decision = std::ranges::find(after.decisions, "acme_moe_kernel", &timeline::Decision::subject);
  ASSERT_NE(decision, after.decisions.end());
  EXPECT_EQ(decision->outcome, "attention");
  EXPECT_THAT(decision->reason, HasSubstr("category moe"));
}

TEST(Structure, MicroBatchesThatTakeTurnsDoNotMultiplyTheLayers) {
  SKIP_WITHOUT_DATA();
  const Analysed base = AnalysedPath(DataPath(kDeepEpBase)), overlap = AnalysedPath(DataPath(kDeepEpOverlap));
  ASSERT_EQ(overlap.layers.count, 61);
  EXPECT_THAT(overlap.layers.stages.at(0).kinds.at(0).layers, testing::ElementsAre(0, 1, 2));
  for (const char* role : {"attention", "down", "router", "experts", "shared_experts", "lm_head"}) {
    EXPECT_EQ(std::ranges::count(overlap.roles, role), 2 * std::ranges::count(base.roles, role)) << role;
  }
}

TEST(Structure, MicroBatchesInARowDoNotMultiplyTheLayers) {
  SKIP_WITHOUT_DATA();
  const layers::Result result = AnalysedPath(DataPath("captures/nsys/llamacpp_prefill.sqlite")).layers;
  EXPECT_EQ(result.count, 42);
}

TEST(Structure, APatternOfLayersIsNotTakenForMicroBatches) {
  // Dense layers alternate with expert layers, and every eighth layer has a mixer and helpers of its own.
  const std::vector<Script::Launch> helpers = {{"acme_fill"}, {"acme_copy"}, {"acme_cast"}};
  Script script;
  for (int layer = 0; layer < 32; ++layer) {
    script.Run({{"rms_norm"}, {"gemm"}});
    if (layer % 8 == 0) script.Run(helpers);
    script.Run({{layer % 8 == 0 ? "flash_attention" : "gated_delta_rule"}, {"gemm"}, {"rms_norm"}, {"gemm"}});
    if (layer % 2 == 0) script.Run({{"act_and_mul"}, {"gemm"}});
    if (layer % 2 == 1) script.Run({{"deep_ep::dispatch"}, {"fused_moe_kernel"}, {"deep_ep::combine"}});
  }
  EXPECT_EQ(script.Analyse().layers.count, 32);
}

TEST(Structure, DiffPairsAnUnknownAttentionKernelAndKeepsTheGemms) {
  const auto write = [](const TemporaryFolder& folder, const char* attention, double micros) {
    SmallTrace trace;
    double now = 0;
    for (int step = 0; step < 4; ++step) {
      const double start = now;
      for (int layer = 0; layer < 4; ++layer) {
        for (const char* name :
             {"rms_norm", "gemm", "rotary_embedding", attention, "gemm", "rms_norm", "gemm", "act_and_mul", "gemm"}) {
          const double duration = name == attention ? micros : 20;
          trace.Launch(name, now + 1, now + 6, duration);
          now += duration;
        }
      }
      trace.Range("step[DECODE bs=8]", start, now - start);
      now += 10;
    }
    return folder.Write("trace.json", trace.Text());
  };
  const TemporaryFolder before, after;
  const Json stage = Report("diff", {write(before, "flash_attention", 20), write(after, "novel", 40)})["stages"][0];
  for (const char* role : {"\"qkv\"", "\"attention_output\"", "\"gate_up\"", "\"down\""}) {
    const Json row = Where(stage["roles"], "role", role).at(0);
    EXPECT_EQ(row["after_ns"], row["before_ns"]) << role;
  }
  const Json replaced = Where(stage["kernels"], "name", "novel").at(0);
  EXPECT_EQ(replaced["status"], "replaced");
  EXPECT_EQ(replaced["role"], "attention");
  EXPECT_THAT(replaced["after_ns"], Near(2 * replaced["before_ns"].get<double>()));
}

}  // namespace
}  // namespace stepscope::test
