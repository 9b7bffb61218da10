#include "knowledge/catalog/label.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "tests/knowledge/examples.h"

namespace stepscope::test {
namespace {

using catalog::DistinctLabels;
using catalog::KernelLabel;
using testing::ElementsAre;

TEST(Label, KeepsWhatIdentifiesAKernel) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {Example("mul").name, "vectorized_elementwise_kernel<MulFunctor, fp32>"},
      {Example("mean").name, "reduce_kernel<MeanOps, fp32>"},
      {Example("combine").name, "deep_ep::combine<7168, 9>"},
      {Example("all_gather").name, "ncclDevKernel_AllGather_RING_LL"},
      {Example("memcpy").name, "Memcpy DtoD (Device -> Device)"},
      {"std::enable_if<(((8)>(0)))&&vllm::_typeConvert<c10::BFloat16>::exists, void>::type "
       "vllm::fused_add_rms_norm_kernel<c10::BFloat16, 8>(c10::BFloat16*, long)",
       "fused_add_rms_norm_kernel<bf16, 8>"},
      {"Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT256x32x64_MI16x16x1_SN_LDSB1", "Cijk_Alik_Bljk_BBS_MT256x32x64"},
      {"_ZN7sgl_hip10activation18act_and_mul_kernelI14__hip_bfloat16TnPFT_RKS3_EXadL_Z4siluIS2_ES3_S5_EEEEvPS3_PS4_i",
       "act_and_mul_kernel<bf16>"},
      {"_ZN7ck_tile6kentryILi1ENS_12Rmsnorm2dFwdIDF16bNS_8sequenceIJLi1ELi3072EEEEEEEEvDpT1_",
       "Rmsnorm2dFwd<bf16, 3072>"},
      {"fmhaSm100aKernel_QkvE4m3OBfloat16H64PagedKvSlidingOrChunkedCausalP16VarSeqQ128Kv128PersistentContext",
       "fmhaSm100a_QkvE4m3OBf16H64SlidingCausalP16Q128Kv128Context"},
      {"kernel_cutlass_kernel_flashinfernormkernelsrmsnormRMSNormKernel_object_at__tensorptrbf16gmem_0",
       "RMSNormKernel"},
      {"", "(unnamed)"}};
  for (const auto& [name, label] : cases) EXPECT_EQ(KernelLabel(name), label);
}

TEST(Label, NamesWithOneLabelGetDistinguishingWords) {
  EXPECT_THAT(
      DistinctLabels({"Cijk_Alik_Bljk_BBS_MT32x32x256_NTA0", "Cijk_Alik_Bljk_BBS_MT32x32x256_NTA4", "void f<(Mode)0>()",
                      "void f<(Mode)1>()", "void g(int)", "void g(long)", "void g(int)", "h"}),
      ElementsAre("Cijk_Alik_Bljk_BBS_MT32x32x256 [NTA0]", "Cijk_Alik_Bljk_BBS_MT32x32x256 [NTA4]", "f [Mode=0]",
                  "f [Mode=1]", "g [#1]", "g [#2]", "g [#1]", "h"));
}

TEST(Label, DamagedAndHugeNamesGiveShortPrintableDistinctLabels) {
  std::set<std::string> names = {"_Z" + std::string(1 << 20, 'N'),
                                 "_Z1f" + std::string(1 << 20, 'I'),
                                 "_Z99999999999999999999x",
                                 std::string(1 << 20, '<'),
                                 std::string(1 << 20, '9'),
                                 "a\x1b[2J\n\xff",
                                 "::",
                                 "void ",
                                 "f<>"};
  std::mt19937 random(1);
  constexpr std::string_view kNoise = "<>():_ 019EILNSTZ\xc3";
  for (int count = 0; count < 2000; ++count) {
    std::string name(count % 2 == 0 ? Example("mul").name
                                    : "_ZN7ck_tile6kentryILi1ENS_3FwdIDF16bTnPFT_EXadL_Z4siluEEEEEvv");
    for (int edit = 0; edit < 4; ++edit) name[random() % name.size()] = kNoise[random() % kNoise.size()];
    names.insert(name.substr(0, random() % (2 * name.size())));
  }
  for (const std::string& name : names) {
    const std::string label = KernelLabel(name);
    ASSERT_EQ(label, Printable(label));
    ASSERT_LE(DisplayWidth(label), 60);
  }
  const std::vector<std::string> labels = DistinctLabels({names.begin(), names.end()});
  EXPECT_EQ(std::set(labels.begin(), labels.end()).size(), names.size());
}

}  // namespace
}  // namespace stepscope::test
