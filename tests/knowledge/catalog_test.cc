#include <gmock/gmock.h>

#include "base/core/error.h"
#include "base/core/resources.h"
#include "base/core/toml_reader.h"
#include "tests/knowledge/examples.h"

namespace stepscope::test {
namespace {

using catalog::Catalog;
using catalog::Category;

std::string GpuName(const Catalog& known, const std::string& name, int major, int minor, int units, double gib) {
  const catalog::Gpu* gpu = known.FindGpu({name, major, minor, units, static_cast<std::int64_t>(gib * (1 << 30))});
  return gpu == nullptr ? "" : gpu->name;
}

// Built-in patterns are compiled on first use. Reading them as a user's file compiles them all at once.
TEST(Catalog, EveryBuiltInPatternIsValid) {
  std::vector<TomlFile> files;
  for (const Resource& resource : FindResources("catalog/", ".toml")) {
    files.push_back({std::string(resource.path), resource.content, true});
  }
  EXPECT_EQ(catalog::ReadEntries(files).rules.size(), BuiltIn().entries().rules.size());
}

TEST(Catalog, TheCallerDecidesOnlyWhereTheNameDoesNot) {
  EXPECT_EQ(BuiltIn().Classify({.name = "main_kernel"}), Category::kOther);
  EXPECT_EQ(BuiltIn().Classify({.name = "main_kernel", .inner_operator = "aten::mm"}), Category::kGemm);
  EXPECT_EQ(BuiltIn().Classify({.name = "main_kernel", .module = "Qwen3MoeModel/Qwen3MoeAttention"}),
            Category::kAttention);
  EXPECT_EQ(BuiltIn().Classify(Example("softmax@Qwen3MoeSparseMoeBlock")), Category::kMoe);
  EXPECT_EQ(BuiltIn().Classify(Example("quant#vllm::moe_forward")), Category::kQuantize);
  EXPECT_EQ(BuiltIn().Classify(Example("memcpy#vllm::all_reduce")), Category::kMemory);
}

TEST(Catalog, RecognisesGpusByNameOrProperties) {
  const Catalog& known = BuiltIn();
  EXPECT_EQ(GpuName(known, "NVIDIA H100 80GB HBM3", 9, 0, 132, 79.1), "NVIDIA H100 SXM");
  EXPECT_EQ(GpuName(known, "NVIDIA H100 PCIe", 9, 0, 114, 79.1), "NVIDIA H100 PCIe");
  EXPECT_EQ(GpuName(known, "NVIDIA H100 NVL", 9, 0, 132, 93.1), "NVIDIA H100 NVL");
  EXPECT_EQ(GpuName(known, "NVIDIA A100-SXM4-40GB", 8, 0, 108, 39.4), "NVIDIA A100 SXM 40GB");
  EXPECT_EQ(GpuName(known, "NVIDIA A100-SXM4-40GB", 0, 0, 0, 0), "NVIDIA A100 SXM 40GB");
  EXPECT_EQ(GpuName(known, "NVIDIA A100 80GB PCIe", 8, 0, 108, 79.2), "NVIDIA A100 PCIe 80GB");
  EXPECT_EQ(GpuName(known, "NVIDIA H200", 9, 0, 132, 139.8), "NVIDIA H200 SXM");
  EXPECT_EQ(GpuName(known, "NVIDIA H20", 9, 0, 78, 95), "NVIDIA H20");
  EXPECT_EQ(GpuName(known, "NVIDIA B200", 10, 0, 148, 178.4), "NVIDIA B200");
  EXPECT_EQ(GpuName(known, "NVIDIA GB200", 10, 0, 152, 184), "NVIDIA GB200");
  EXPECT_EQ(GpuName(known, "NVIDIA GB300", 10, 3, 152, 276.6), "NVIDIA GB300");
  EXPECT_EQ(GpuName(known, "", 9, 4, 304, 192), "AMD Instinct MI300X");
  EXPECT_EQ(GpuName(known, "AMD Radeon Graphics", 9, 4, 304, 256), "AMD Instinct MI325X");
  EXPECT_EQ(GpuName(known, "", 9, 5, 256, 288), "AMD Instinct MI355X or MI350X");
}

TEST(Catalog, DoesNotGuessAGpu) {
  const Catalog& known = BuiltIn();
  EXPECT_EQ(GpuName(known, "", 8, 0, 108, 79.2), "");  // SXM or PCIe.
  EXPECT_EQ(GpuName(known, "", 9, 4, 304, 0), "");
  EXPECT_EQ(GpuName(known, "NVIDIA H100 80GB HBM3 MIG 1g.10gb", 9, 0, 16, 9.75), "");
  EXPECT_EQ(GpuName(known, "NVIDIA GeForce RTX 4090 Laptop GPU", 8, 9, 76, 16), "");
  EXPECT_EQ(GpuName(known, "NVIDIA Z900", 9, 0, 132, 80), "");
}

TEST(Catalog, GivesAnOperatorsArgumentPositions) {
  const catalog::Signature* addmm = BuiltIn().FindSignature("aten::addmm");
  ASSERT_NE(addmm, nullptr);
  EXPECT_EQ(addmm->layout, catalog::Layout::kGemm);
  EXPECT_EQ(addmm->activations, 1);
  EXPECT_EQ(addmm->weights, 2);
  EXPECT_EQ(BuiltIn().FindSignature("aten::add"), nullptr);
}

TEST(Catalog, TheMostInformativeNameGivesACollectivesType) {
  using enum catalog::CollectiveType;
  EXPECT_EQ(BuiltIn().FindCollectiveType({"", "ncclDevKernel_AllReduce_Sum_bf16", "vllm::moe_forward"}), kAllReduce);
  EXPECT_EQ(BuiltIn().FindCollectiveType({"", "ncclDevKernel_Generic", "vllm::moe_forward"}), kExchange);
  EXPECT_EQ(BuiltIn().FindCollectiveType({"_reduce_scatter_base"}), kOther);
  EXPECT_EQ(BuiltIn().FindCollectiveType({"broadcast"}), kOneWay);
  EXPECT_EQ(BuiltIn().FindCollectiveType({"ncclDevKernel_SendRecv"}), std::nullopt);
}

TEST(Catalog, UsersEntriesWin) {
  const TemporaryFolder folder;
  const Catalog known = Catalog::Load({folder.Write("mine.toml", R"(
    kernel = [{ name = '^nvjet', category = "moe" }]
    role.shuffle = { name = 'kv_indices' }
    [[fusion]]
    id = "rope_kv_write"
    title = "Mine"
    split = { sequence = "rope shuffle+" }
    providers = [{ engine = "sglang", how = "Pass --mine" }]
    [[gpu]]
    name = "Capped H100"
    match = 'H100'
    memory_tb_per_s = 3
    tflops = { bf16 = 700 }
  )")});
  EXPECT_EQ(known.Classify(Example("gemm")), Category::kMoe);
  EXPECT_EQ(GpuName(known, "NVIDIA H100 80GB HBM3", 9, 0, 132, 79.1), "Capped H100");
  const fusion::Row mine = FindFusions(known, OneRun("rope kv_indices kv_indices")).at(0);
  EXPECT_EQ(Advise(mine.definition->providers, {.engine = "sglang"}).text, "Pass --mine.");
  EXPECT_EQ(FindRow(FindFusions(known, OneRun("rope store")), "rope_kv_write"), nullptr);
}

TEST(Catalog, AMistakeIsReportedWithFileAndLine) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"\n[[kernel]\n", "bad.toml:2: not valid TOML"},
      {"[[kernels]]\n", "bad.toml:1: `kernels` is not a key here"},
      {"[[kernel]]\nname = 'a'\ncategory = 'gem'\n", "bad.toml:3: `category` must be one of gemm,"},
      {"[[kernel]]\nname = '(a'\ncategory = 'gemm'\n", "bad.toml:2: `name` is not a valid RE2"},
      {"[[kernel]]\ncategory = 'gemm'\n", "bad.toml:1: `name` is missing"},
      {"[[kernel]]\nname = 3\n", "bad.toml:2: `name` must be a string"},
      {"[[fusion]]\nid = 'a'\ntitle = 'A'\nsplit.sequence = 'rope nrom'\n", "bad.toml:4: `nrom` is neither"},
      {"[[fusion]]\nid = 'a'\ntitle = 'A'\nsplit.sequence = 'rope norm?'\n", "bad.toml:4: `sequence` must have two"},
      {"[[fusion]]\nid = 'a'\ntitle = 'A'\nsplit.sequence = 'rope + norm'\n", "bad.toml:4: `sequence` has"},
      {"[[overlap]]\nid = 'a'\ntitle = 'A'\nsigns = [{}]\n", "bad.toml:4: `kernel` is missing"},
      {"[[operator]]\nname = 'a'\n", "bad.toml:1: `operator` must be a table"},
      {"[operator]\na = 'gemm'\n", "bad.toml:2: `a` must be a table"},
      {"[operator]\na = { layout = 'conv' }\n", "bad.toml:2: `layout` must be one of gemm,"},
      {"[operator]\na = { layout = 'gemm', weights = -1 }\n", "bad.toml:2: `weights` must be a whole number"},
      {"[operator]\na = { layout = 'gemm', activations = 1 }\n", "bad.toml:2: `weights` must differ"},
      {"[operator]\na = { layout = 'experts', weights = 2 }\n", "bad.toml:2: `weights` is not a key here"},
      {"[operator]\na = { layout = 'dense_attention' }\n", "bad.toml:2: `is_causal` is missing"},
      {"[[collective]]\ntype = 'one_way'\n", "bad.toml:1: `name` is missing"},
      {"[[collective]]\nname = '(a'\ntype = 'one_way'\n", "bad.toml:2: `name` is not a valid RE2"},
      {"[[collective]]\nname = 'a'\ntype = 'ring'\n", "bad.toml:3: `type` must be one of all_reduce,"},
      {"[[gpu]]\nname = 'a'\nmatch = 'a'\nmemory_tb_per_s = -1\n", "bad.toml:4: `memory_tb_per_s` must be a number"}};
  const TemporaryFolder folder;
  for (const auto& [text, message] : cases) {
    const std::string path = folder.Write("bad.toml", text);
    EXPECT_THAT([&] { Catalog::Load({path}); }, testing::ThrowsMessage<InputError>(testing::HasSubstr(message)));
  }
  EXPECT_THROW(Catalog::Load({folder.path() / "absent.toml"}), InputError);
}

}  // namespace
}  // namespace stepscope::test
