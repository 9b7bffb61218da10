#include <cstdlib>

#include "tests/analysis/timelines.h"
#include "tests/support/reports.h"
#include "trace/timeline/build.h"
#include "trace/timeline/phases.h"

namespace stepscope::test {
namespace {

using llm::Role;

// Sums of own time. `known` covers the GEMMs whose role a module or a weight's shape gives independently.
struct Agreement {
  Nanos own = 0, placed = 0, agreeing = 0, known = 0, known_agreeing = 0;
};

// Compares the roles inferred from kernels, launches and markers alone with those found with all sources. A compiled
// model has no modules, so `by_weights` gives the role of each weight shape. For a kernel without a known role,
// `agreeing` only compares the inference with itself.
Agreement AgreementOf(const std::filesystem::path& path, const std::map<std::string, Role>& by_weights = {}) {
  const auto compare = [&](const timeline::Timeline& sourced) {
    model::Trace bare = *sourced.trace;
    for (model::Thread& thread : bare.threads) thread = {thread.pid, thread.tid, {}, {}, thread.annotations};
    const timeline::Timeline inferred = timeline::BuildTimeline(bare, BuiltIn());
    std::map<std::pair<model::Row, model::Row>, Role> by_source;
    Agreement sums;
    for (model::Row row = 0; row < sourced.work.size(); ++row) {
      const timeline::Work& work = sourced.work[row];
      const auto [entry, fresh] = by_source.try_emplace({work.kernel, work.source});
      if (fresh) entry->second = RoleBySource(sourced, work.kernel, work.source, BuiltIn());
      Role known = sourced.KernelOf(row).category == catalog::Category::kGemm ? entry->second : Role::kNone;
      if (const model::Row node = sourced.tree.Innermost(work.stack, timeline::FrameKind::kOperator);
          node != model::kNoRow && sourced.KernelOf(row).category == catalog::Category::kGemm) {
        for (const auto& [shape, role] : by_weights) {
          if (stepscope::Contains(sourced.tree.Text(sourced.tree[node].inputs.dims), shape)) known = role;
        }
      }
      const Role role = inferred.roles[row];
      sums.own += work.own;
      if (known != Role::kNone) sums.known += work.own;
      if (role == Role::kNone) continue;
      sums.placed += work.own;
      if (role == (known != Role::kNone ? known : sourced.roles[row])) sums.agreeing += work.own;
      if (role == known) sums.known_agreeing += work.own;
    }
    return sums;
  };
  return ReadPath(path, compare).traces.at(0).second;
}

void ExpectAgreement(const std::filesystem::path& path, const std::map<std::string, Role>& by_weights = {}) {
  const Agreement sums = AgreementOf(path, by_weights);
  EXPECT_GE(Share(sums.placed, sums.own), 0.9) << path;
  EXPECT_GE(Share(sums.agreeing, sums.placed), 0.98) << path;
  EXPECT_GE(Share(sums.known_agreeing, sums.known), 0.98) << path;
  // docs/reference/roles.md quotes these.
  testing::Test::RecordProperty(
      path.filename(),
      fmt::format("placed {}, agreeing {}; known {}, agreeing {}", FormatShare(Share(sums.placed, sums.own)),
                  FormatShare(Share(sums.agreeing, sums.placed)), FormatShare(Share(sums.known, sums.own)),
                  FormatShare(Share(sums.known_agreeing, sums.known))));
}

TEST(Roles, AgreeWithHiddenSourcesOnPublicTraces) {
  SKIP_WITHOUT_DATA();
  for (const char* name : {"sglang_decode", "sglang_prefill", "vllm_b200", "vllm_rtx3090_a"})
    ExpectAgreement(Public(name));
  for (const char* name : {"transformers_h100", "transformers_mi300"})
    ExpectAgreement(Public(name), {{"[1024,2816]", Role::kGateUp}, {"[2816,1024]", Role::kDown}});
  const std::map<std::string, Role> gpt_oss = {
      {"[2880,5120]", Role::kQkv}, {"[4096,2880]", Role::kAttentionOutput}, {"[2880,32]", Role::kRouter}};
  for (const char* name : {"vllm_decode", "vllm_piecewise"}) ExpectAgreement(Public(name), gpt_oss);
}

TEST(Roles, AgreeWithHiddenSourcesOnProductionTraces) {
  const char* folder = std::getenv("STEPSCOPE_MORE_TRACES");
  if (folder == nullptr) GTEST_SKIP() << "needs the traces of more-traces.tsv; set STEPSCOPE_MORE_TRACES";
  for (const char* name : {"sglang_gb300", "sglang_mi325x_prefill", "vllm_mi300x_pieces"})
    ExpectAgreement(std::filesystem::path(folder) / name);
  for (const char* name : {"sglang_h200_decode", "sglang_h200_merged"}) {
    const Agreement sums = AgreementOf(std::filesystem::path(folder) / name);
    EXPECT_GE(Share(sums.placed, sums.own), 0.99) << name;
  }
}

TEST(Roles, AgreeWithHiddenSourcesOnGeneratedModels) {
  using enum synth::LayerKind;
  const std::vector<synth::Options> runs = {
      {.layers = synth::Layers(4, {kLinearAttention, kMoe}), .steps = synth::Steps(1, 1), .graph = false, .tensor = 2},
      {.layers = synth::Layers(3, {kMoe}), .steps = synth::Steps(0, 2), .graph = false, .side_stream = true},
      {.layers = synth::Layers(3), .steps = {{synth::Stage::kSpeculative}}, .graph = false}};
  for (const synth::Options& options : runs) {
    const Agreement sums = AgreementOf(SyntheticRun(options).path());
    EXPECT_GT(Share(sums.known, sums.own), 0.1) << &options - runs.data();
    EXPECT_GT(Share(sums.agreeing, sums.placed), 0.995) << &options - runs.data();
    // Nothing samples between the generator's drafts, so their heads cannot be identified.
    if (options.steps[0].stage != synth::Stage::kSpeculative) {
      EXPECT_EQ(sums.known_agreeing, sums.known) << &options - runs.data();
    }
  }
}

TEST(Roles, AreTheSameInAGraphAndInItsPieces) {
  synth::Options options{.engine = synth::Engine::kVllm,
                         .layers = synth::Layers(3, {synth::LayerKind::kMoe}),
                         .steps = synth::Steps(0, 2),
                         .graph = false,
                         .side_stream = true,
                         .noise = 0};
  const auto roles = [&] { return SyntheticRun(options).Triage()["traces"][0]["stages"][0]["roles"]; };
  const Json eager = roles();
  options.graph = true;
  for (const bool piecewise : {false, true}) {
    options.piecewise = piecewise;
    const Json replayed = roles();
    for (const char* role : {"qkv", "attention_output", "router", "experts", "shared_experts", "lm_head"})
      EXPECT_EQ(replayed.value(role, 0), eager.at(role)) << role << piecewise;
  }
}

// Returns the roles in the feed-forward block of the second of three layers.
std::vector<std::string> RolesOfBlock(const std::vector<Script::Launch>& block) {
  const std::vector<Script::Launch> attention = {{"rms_norm"}, {"gemm"}, {"flash_attention"}, {"gemm"}, {"rms_norm"}};
  Script script;
  for (int layer = 0; layer < 3; ++layer) script.Run(attention).Run(block);
  const std::vector<std::string> roles = script.Run({{"rms_norm"}, {"gemm"}}).Analyse().roles;
  EXPECT_EQ(roles.back(), "lm_head");
  const auto first = roles.begin() + 2 * std::ssize(attention) + std::ssize(block);
  return {first, first + std::ssize(block)};
}

TEST(Roles, InAFeedForwardBlock) {
  EXPECT_THAT(RolesOfBlock({{"gemm"}, {"splitKreduce_kernel"}, {"act_and_mul"}, {"gemm"}, {"lora_shrink"}}),
              ElementsAre("gate_up", "gate_up", "glue", "down", "down"));
  // The router runs between the shared expert's two GEMMs, on another stream.
  EXPECT_THAT(
      RolesOfBlock(
          {{"gemm", 10, 8}, {"gemm"}, {"act_and_mul", 10, 8}, {"gemm", 10, 8}, {"topk_softmax"}, {"fused_moe_kernel"}}),
      ElementsAre("shared_experts", "router", "glue", "shared_experts", "router", "experts"));
  EXPECT_THAT(RolesOfBlock({{"gemm"}, {"topk_softmax"}, {"gemm"}, {"act_and_mul"}, {"gemm"}}),
              ElementsAre("router", "router", "experts", "glue", "experts"));
}

TEST(Roles, AnAmbiguousGemmHasNone) {
  EXPECT_THAT(RolesOfBlock({{"gemm"}, {"gemm"}, {"act_and_mul"}, {"gemm"}, {"gemm"}, {"mystery"}}),
              ElementsAre("none", "none", "glue", "none", "none", "none"));
  EXPECT_THAT(Script().Run({{"gemm"}, {"relu"}, {"gemm"}}).Analyse().roles, testing::Each("none"));
}

TEST(Roles, OneKernelHasSeveralInTheTableAndTheBudget) {
  const SyntheticRun run({.layers = synth::Layers(3), .steps = synth::Steps(0, 3)});
  const Json stage = run.Triage()["traces"][0]["stages"][0];
  const Json both = Where(stage["kernels"], "roles", "\"down\"").at(0);
  EXPECT_THAT(Each(both["roles"], "role"), testing::IsSupersetOf({"down", "attention_output"}));
  EXPECT_EQ(Sum(both["roles"], "own_ns"), both["own_ns"]);
  double gemms = 0;
  for (const Json& time : stage["gemm_roles"]) gemms += time.get<double>();
  EXPECT_THAT(gemms, Near(PartOf(stage, "gemm"), 1e-4));
  EXPECT_THAT(Each(run.Explain()["traces"][0]["layers"]["stages"][0]["kinds"][0]["kernels"], "role"), Contains("qkv"));
  EXPECT_THAT(RunStepscope({"triage", "--format", "html", run.path()}).out, HasSubstr("Feed-forward block"));
}

TEST(Roles, DiffPairsReplacedKernelsByRole) {
  // Both GEMMs are replaced, the larger becomes the smaller, and no source tells them apart.
  synth::Options options{.stacks = false, .layers = synth::Layers(3), .steps = synth::Steps(0, 4)};
  const SyntheticRun before(options);
  options.regressions = {{"QKVParallelLinear", 6, "new_gemm_a"}, {"MergedColumnParallelLinear", 0.2, "new_gemm_b"}};
  const Json stage = Report("diff", {before.path(), SyntheticRun(options).path()})["stages"][0];
  EXPECT_EQ(Where(stage["kernels"], "name", "new_gemm_a").at(0)["role"], "qkv");
  const Json qkv = Where(stage["roles"], "role", "qkv").at(0);
  EXPECT_THAT(qkv["after_ns"], Near(6 * qkv["before_ns"].get<double>()));
  const Json replaced = Where(stage["kernels"], "name", "new_gemm_b").at(0);
  EXPECT_EQ(replaced["status"], "replaced");
  EXPECT_THAT(replaced["after_ns"], Near(0.2 * replaced["before_ns"].get<double>()));
}

}  // namespace
}  // namespace stepscope::test
