#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "tests/knowledge/examples.h"

namespace stepscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<fusion::Row> SplitRowsOf(const Runs& input) {
  std::vector<fusion::Row> rows = FindFusions(BuiltIn(), input);
  std::erase_if(rows, [](const fusion::Row& row) { return row.fused; });
  return rows;
}

Runs Repeated(Runs input, int layers, int steps = 1) {
  const std::vector<fusion::Launch> layer = input.runs[0];
  for (int count = 1; count < layers; ++count) input.runs[0].insert(input.runs[0].end(), layer.begin(), layer.end());
  input.runs.resize(steps, std::vector(input.runs[0]));
  return input;
}

TEST(Fusion, CountsTheWholeChainAndNoBystander) {
  const Runs input = Repeated(OneRun("gemm copy norm copy norm rope store paged_attention_kv_type",
                                     {21000, 4700, 4400, 4600, 4500, 5200, 4600, 54000}),
                              36, 2);
  const std::vector<fusion::Row> rows = SplitRowsOf(input);
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(rows[0].family, "qk_norm_rope_kv_write");
  EXPECT_THAT(rows[0].uses, ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(rows[0].occurrences, 72);
  EXPECT_EQ(rows[0].total, 72 * 28000);
  EXPECT_EQ(rows[0].saving, 72 * (28000 - 5200));
}

TEST(Fusion, ACopyIsNeverTheKernelThatStays) {
  EXPECT_EQ(SplitRowsOf(OneRun("rope copy store", {3000, 9000, 2000})).at(0).saving, 11000);
}

TEST(Fusion, NeverCountsACollectiveOrAGemmAsSaved) {
  EXPECT_EQ(SplitRowsOf(OneRun("memcpy all_reduce memcpy add_norm", {3000, 900000, 3000, 7000})).at(0).saving, 13000);
  EXPECT_EQ(SplitRowsOf(OneRun("memcpy all_reduce memcpy add_norm", {3000, 5000, 3000, 7000})).at(0).saving, 6000);
  EXPECT_EQ(SplitRowsOf(OneRun("add_norm gemm pad", {7000, 9000, 6000})).at(0).saving, 6000);
}

TEST(Fusion, AChainEndsWithItsRunAndAtAHostTransfer) {
  Runs input = OneRun("rope store");
  input.runs = {{input.runs[0][0]}, {input.runs[0][1]}};
  EXPECT_THAT(SplitRowsOf(input), IsEmpty());
  EXPECT_THAT(SplitRowsOf(OneRun("rope to_host store")), IsEmpty());
}

TEST(Fusion, FinishedWorkIsFusedAndSavesNothing) {
  const std::vector<fusion::Row> rows = FindFusions(BuiltIn(), Repeated(OneRun("add_norm gemm act_mul gemm"), 8));
  ASSERT_EQ(rows.size(), 2);
  for (const fusion::Row& row : rows) {
    EXPECT_TRUE(row.fused);
    EXPECT_EQ(row.occurrences, 8);
    EXPECT_EQ(row.saving, 0);
  }
}

TEST(Fusion, TellsAitersNormsApartByArgumentsOrOperator) {
  const auto fused_family = [](const catalog::KernelFacts& facts) {
    return FindFusions(BuiltIn(), {.uses = {facts}, .runs = {{{0, 1}}}}).at(0).family;
  };
  EXPECT_EQ(fused_family({"_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi64ELi8ELb0ELb0ELb1ELi1EEEvPT0_"}),
            "rms_norm");
  EXPECT_EQ(fused_family({"_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi256ELi16ELb1ELb0ELb1ELi1EEEvPT0_"}),
            "add_norm");
  EXPECT_EQ(fused_family({"void aiter::add_rmsnorm_quant_kernel<half, char, 256, 16, true, true>(int)"}),
            "norm_quantize");
  EXPECT_EQ(fused_family({.name = "add_rmsnorm_quant_kernel", .inner_operator = "aiter::rmsnorm"}), "rms_norm");
}

TEST(Fusion, ReportsUnknownChainsOnlyWhereSmallAndFrequent) {
  constexpr std::string_view kLayer = "gemm routing_compute kv_indices";
  const std::vector<fusion::Row> rows = SplitRowsOf(Repeated(OneRun(kLayer, {5000, 4000, 3000}), 10));
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(rows[0].family, "");
  EXPECT_THAT(rows[0].uses, ElementsAre(1, 2));
  EXPECT_EQ(rows[0].saving, 30000);
  EXPECT_EQ(rows[0].definition, nullptr);
  EXPECT_THAT(SplitRowsOf(Repeated(OneRun(kLayer), 2)), IsEmpty());
  EXPECT_THAT(SplitRowsOf(Repeated(OneRun(kLayer, {5000, 400000, 3000}), 10)), IsEmpty());
}

catalog::Advice AdviceToVllm(const Runs& input, std::string_view vendor) {
  const fusion::Row row = SplitRowsOf(input).at(0);
  return Advise(row.definition->providers, {.engine = "vllm", .vendor = vendor, .large_batch = row.large_batch});
}

TEST(Fusion, AdviceFollowsEngineAndVendor) {
  const Runs input = OneRun("rope store");
  EXPECT_EQ(AdviceToVllm(input, "nvidia").kind, catalog::Advice::Kind::kNewKernel);
  EXPECT_EQ(AdviceToVllm(input, "nvidia").text, "No switch for this is known in vLLM on NVIDIA: port it from SGLang.");
  const catalog::Advice on_amd = AdviceToVllm(input, "amd");
  EXPECT_EQ(on_amd.kind, catalog::Advice::Kind::kOwn);
  EXPECT_THAT(on_amd.text, HasSubstr("fuse_rope_kvcache"));
  EXPECT_EQ(on_amd.change.env.at("VLLM_ROCM_USE_AITER"), "1");
  EXPECT_THAT(AdviceToVllm(input, "").text, HasSubstr("AMD only"));
}

TEST(Fusion, ASwitchForSmallBatchesIsNotOfferedForLargeOnes) {
  const catalog::Advice advice = AdviceToVllm(OneRun("rope store", {72000, 24000}), "amd");
  EXPECT_EQ(advice.kind, catalog::Advice::Kind::kBlocked);
  EXPECT_THAT(advice.text, HasSubstr("only in small batches"));
}

// With launches of 1 ns, a launch in two rows would make the rows add up to more than there is.
TEST(Fusion, RandomRunsStayWithinTheirTimeOnAnyThread) {
  const auto check = [](unsigned seed) {
    Runs input = OneRun("copy memcpy norm add_norm rope store add mul quant all_reduce");
    std::mt19937 random(seed);
    input.runs[0].resize(5000);
    for (fusion::Launch& launch : input.runs[0]) launch = {static_cast<std::uint32_t>(random() % input.uses.size()), 1};
    Nanos total = 0;
    for (const fusion::Row& row : SplitRowsOf(input)) {
      EXPECT_LE(row.saving, row.total - row.occurrences);
      total += row.total;
    }
    EXPECT_THAT(total, testing::AllOf(testing::Gt(0), testing::Le(5000)));
  };
  std::thread other(check, 1);
  check(2);
  other.join();
}

}  // namespace
}  // namespace stepscope::test
