// Runs the examples of kernels.toml and families.toml.
#include <gmock/gmock.h>

#include "base/core/text.h"
#include "tests/knowledge/examples.h"

namespace stepscope::test {
namespace {

const toml::table& FamilyExamples() {
  static const toml::table examples = toml::parse_file(SourcePath("tests/knowledge/families.toml").string());
  return examples;
}

std::vector<fusion::Row> RowsOf(const std::string& words, const std::string& engine) {
  Runs input = OneRun(words);
  input.engine = engine;
  return FindFusions(BuiltIn(), input);
}

std::string OverlapFamilyOf(const std::string& words, bool overlaps_predecessor) {
  catalog::OverlapQuery query = {.overlaps_predecessor_on_stream = overlaps_predecessor, .engine = "sglang"};
  std::vector<catalog::KernelFacts>* company = &query.neighbours;
  for (const std::string_view word : Split(words, ' ')) {
    if (query.kernel.name.empty()) {
      query.kernel = Example(word);
    } else if (word == "|") {
      company = &query.concurrent;
    } else {
      company->push_back(Example(word));
    }
  }
  const catalog::OverlapFamily* family = BuiltIn().FindOverlapFamily(query);
  return family == nullptr ? "" : family->id;
}

// The first rule that matches a name wins, so a pattern that is too wide silently takes kernels from a later rule. This
// lists the overlaps that are meant, each with a word that shows that the winner is right.
bool IsIntendedOverlap(const catalog::Kernel& kernel, catalog::Category loser) {
  using enum catalog::Category;
  // Losing one of these changes neither layers nor floors, and their words occur in most fused kernels' names.
  if (loser == kElementwise || loser == kMemory || loser == kQuantize || loser == kKvCache) return true;
  const std::tuple<catalog::Category, catalog::Category, const char*> overlaps[] = {
      {kActivation, kMoe, "activation|_and_mul"},
      {kAttention, kGemm, "mla|sdpa|attn|attention"},
      {kAttention, kSampling, "mqa_logits|topk_transform"},
      {kCommunication, kMoe, "mega_moe|Dispatch"},
      {kCommunication, kNorm, "lamport"},
      {kElementwise, kAttention, "triton_poi"},
      {kElementwise, kCommunication, "triton_poi"},
      {kElementwise, kMoe, "triton_poi"},
      {kGemm, kActivation, "gemm|_mm_|cudnn"},
      {kKvCache, kAttention, "kv_buffer|copy_kv"},
      {kMoe, kActivation, "moe|matmul_ogs|bmm_"},
      {kMoe, kAttention, "ep_scatter"},
      {kMoe, kGemm, "moe|group|matmul|bmm_|router_gemm"},
      {kMoe, kSampling, "topk|routing"},
      {kNorm, kActivation, "rmsnorm"},
      {kRope, kAttention, "rope"},
      {kRope, kNorm, "rope|Rope"}};
  return std::ranges::any_of(overlaps, [&](const auto& overlap) {
    const auto& [winner, other, words] = overlap;
    const auto in_name = [&](std::string_view word) { return stepscope::Contains(kernel.identity, word); };
    return winner == kernel.category && other == loser && std::ranges::any_of(Split(words, '|'), in_name);
  });
}

TEST(Examples, KernelsHaveTheirCategoryByNameAlone) {
  for (const auto& [category, names] : ExampleKernels()) {
    std::vector<std::string> all;
    for (const auto& [key, value] : *names.as_table()) {
      if (value.is_string()) all.push_back(value.as_string()->get());
      if (!value.is_array()) continue;
      for (const toml::node& name : *value.as_array()) all.push_back(name.as_string()->get());
    }
    for (const std::string& name : all) {
      const catalog::Kernel kernel = BuiltIn().Describe({.name = name});
      EXPECT_EQ(EnumName(kernel.category), category.str()) << name;
      for (const catalog::CategoryRule& rule : BuiltIn().entries().rules) {
        if (rule.category == kernel.category || !rule.matcher.Matches(kernel)) continue;
        EXPECT_TRUE(IsIntendedOverlap(kernel, rule.category)) << name << " also matches " << EnumName(rule.category);
      }
    }
  }
}

TEST(Examples, EachFusionFamilyMatchesItsChainAndNotANearMiss) {
  for (const catalog::FusionFamily& family : BuiltIn().entries().fusions) {
    SCOPED_TRACE(family.id);
    const auto text = [&](std::string_view key) {
      return FamilyExamples()["fusion"][family.id][key].value_or(std::string());
    };
    const std::string engine = text("engine").empty() ? "sglang" : text("engine");
    ASSERT_NE(text("miss"), "");
    EXPECT_EQ(FindRow(RowsOf(text("miss"), engine), family.id, family.split.empty()), nullptr);
    if (!family.split.empty()) {
      const std::vector<fusion::Row> rows = RowsOf(text("first") + " " + text("split") + " " + text("then"), engine);
      const fusion::Row* row = FindRow(rows, family.id);
      EXPECT_EQ(row == nullptr ? 0 : row->uses.size(), Split(text("split"), ' ').size());
    }
    if (!family.fused.empty()) {
      EXPECT_NE(FindRow(RowsOf(text("fused"), engine), family.id, true), nullptr);
    }
  }
  EXPECT_EQ(FamilyExamples()["fusion"].as_table()->size(), BuiltIn().entries().fusions.size());
}

TEST(Examples, EachOverlapFamilyMatchesItsSignAndNotANearMiss) {
  for (const catalog::OverlapFamily& family : BuiltIn().entries().overlaps) {
    const auto example = FamilyExamples()["overlap"][family.id];
    ASSERT_TRUE(example.is_table()) << family.id;
    EXPECT_EQ(OverlapFamilyOf(example["match"].value_or(""), example["overlaps_predecessor"].value_or(false)),
              family.id);
    EXPECT_NE(OverlapFamilyOf(example["miss"].value_or(""), false), family.id);
  }
  EXPECT_EQ(FamilyExamples()["overlap"].as_table()->size(), BuiltIn().entries().overlaps.size());
}

std::string AdviceFor(const std::vector<catalog::Provider>& providers, const char* engine, const char* vendor) {
  return Advise(providers, {engine, vendor}).text;
}

TEST(Examples, AProvidersChangeIsWhatItsSentenceSays) {
  int switches = 0;
  for (const auto& family : BuiltIn().entries().fusions) {
    for (const catalog::Provider& provider : family.providers) {
      for (const std::string& flag : provider.change.flags) EXPECT_THAT(provider.how, testing::HasSubstr(flag));
      for (const auto& [name, value] : provider.change.env) EXPECT_THAT(provider.how, testing::HasSubstr(name));
      if (!provider.how.starts_with("Pass ") && !provider.how.starts_with("Set ")) continue;
      EXPECT_FALSE(provider.change.empty()) << provider.how;
      ++switches;
    }
  }
  EXPECT_GT(switches, 20);
}

TEST(Examples, AdviceNeverNamesAnotherEnginesFlagOrAnotherVendorsLibrary) {
  std::vector<std::vector<catalog::Provider>> all;
  for (const auto& family : BuiltIn().entries().fusions) all.push_back(family.providers);
  for (const auto& family : BuiltIn().entries().overlaps) all.push_back(family.providers);
  const auto lacks = [](const auto&... words) { return testing::Not(testing::AnyOf(testing::HasSubstr(words)...)); };
  for (const std::vector<catalog::Provider>& providers : all) {
    EXPECT_THAT(AdviceFor(providers, "sglang", "amd"),
                lacks("VLLM_", "-cc.", "AutoDeploy", "FlashInfer", "flashinfer", "#"));
    EXPECT_THAT(AdviceFor(providers, "sglang", "nvidia"), lacks("VLLM_", "-cc.", "AutoDeploy", "AITER", "ROCM", "#"));
    EXPECT_THAT(AdviceFor(providers, "vllm", "amd"), lacks("SGLANG_", "AutoDeploy", "FlashInfer", "FLASHINFER", "#"));
    EXPECT_THAT(AdviceFor(providers, "vllm", "nvidia"), lacks("SGLANG_", "AutoDeploy", "AITER", "ROCM", "#"));
    // Without an engine, only our own flag may be named.
    EXPECT_THAT(Replaced(AdviceFor(providers, "", ""), "--framework", ""), lacks("--", "SGLANG_", "VLLM_", "-cc."));
  }
}

}  // namespace
}  // namespace stepscope::test
