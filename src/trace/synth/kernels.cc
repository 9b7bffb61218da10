#include "trace/synth/kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace stepscope::synth {
namespace {

constexpr Nanos kMinKernelTime = 2'000;
constexpr Nanos kCollectiveLatency = 8'000;
constexpr std::int64_t kLinkBytesPerNano = 300;
constexpr std::int64_t kHostLinkBytesPerNano = 40;

// Returns the time that the work takes at the data sheet's dense BF16 and memory rates.
double RooflineNanos(const Options& options, std::int64_t bytes, std::int64_t flops) {
  const bool rocm = options.vendor == Vendor::kRocm;
  return std::max(static_cast<double>(bytes) / (rocm ? 5'300 : 3'350),
                  static_cast<double>(flops) / (rocm ? 1'307'400 : 989'400));
}

using enum KernelKind;
using KernelNames = std::map<KernelKind, std::string_view>;

// ROCm and vLLM use the common name for every kind that their own table lacks.
const KernelNames kRocmNames = {
    {kNorm, "_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi64ELi8ELb0ELb0ELb1ELi1EEEvPT0_PT_PfS4_S4_S4_diiiiiiib"},
    {kAddNorm,
     "_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi256ELi16ELb1ELb0ELb1ELi1EEEvPT0_PT_PfS4_S4_S4_diiiiiiib"},
    {kRope,
     "void rotary_embedding_kernel<c10::BFloat16, true>(long const*, c10::BFloat16*, c10::BFloat16*, "
     "c10::BFloat16 const*, int, long, long, long, int, int, int)"},
    {kPrefillAttention,
     "void ck_tile::kentry<2, ck_tile::FmhaBatchPrefillWithPagedKVCacheKernel<"
     "ck_tile::BlockFmhaBatchPrefillPipelineQRKSVSAsync> >(ck_tile::FmhaFwdBatchModeKargs)"},
    {kDecodeAttention,
     "void paged_attention_ll4mi_QKV_mfma16_kernel<__hip_bfloat16, __hip_bfloat16, "
     "(vllm::Fp8KVCacheDataType)0, 1, 128, 256, false, 4>(__hip_bfloat16 const*, __hip_bfloat16 const*, float)"},
    {kActivation,
     "_ZN7sgl_hip10activation18act_and_mul_kernelI14__hip_bfloat16TnPFT_RKS3_EXadL_Z4siluIS2_ES3_S5_EEEEvPS3_"
     "PS4_i"},
};

const KernelNames kVllmNames = {
    {kNorm, "void vllm::rms_norm_kernel<c10::BFloat16, 8, 2>(c10::BFloat16*, c10::BFloat16 const*, long, float, int)"},
    {kAddNorm,
     "std::enable_if<(((8)>(0)))&&vllm::_typeConvert<c10::BFloat16>::exists, void>::type "
     "vllm::fused_add_rms_norm_kernel<c10::BFloat16, 8>(c10::BFloat16*, long, c10::BFloat16*, "
     "c10::BFloat16 const*, float, int, int)"},
    {kRope,
     "void vllm::rotary_embedding_kernel<c10::BFloat16, true>(long const*, c10::BFloat16*, c10::BFloat16*, "
     "c10::BFloat16 const*, int, long, long, long, int, int, int)"},
    {kKvWrite,
     "void vllm::reshape_and_cache_flash_kernel<__nv_bfloat16, __nv_bfloat16, (vllm::Fp8KVCacheDataType)0>("
     "__nv_bfloat16 const*, __nv_bfloat16 const*, __nv_bfloat16*, __nv_bfloat16*, long const*, long, int)"},
    {kActivation,
     "void vllm::act_and_mul_kernel<c10::BFloat16, &(c10::BFloat16 vllm::silu_kernel<c10::BFloat16>("
     "c10::BFloat16 const&)), true>(c10::BFloat16*, c10::BFloat16 const*, int)"},
};

const KernelNames kCommonNames = {
    {kEmbedding,
     "void at::native::vectorized_gather_kernel<16, long>(char*, char*, long*, int, long, long, long, long, "
     "bool)"},
    {kGather,
     "void at::native::vectorized_gather_kernel<16, long>(char*, char*, long*, int, long, long, long, long, "
     "bool)"},
    {kAdd,
     "void at::native::vectorized_elementwise_kernel<8, at::native::CUDAFunctor_add<c10::BFloat16>, "
     "std::array<char*, 3ul> >(int, at::native::CUDAFunctor_add<c10::BFloat16>, std::array<char*, 3ul>)"},
    {kNorm,
     "void flashinfer::norm::RMSNormKernel<8u, __nv_bfloat16>(__nv_bfloat16*, __nv_bfloat16*, __nv_bfloat16*, "
     "unsigned int, unsigned int, unsigned int, float, float)"},
    {kAddNorm,
     "void flashinfer::norm::FusedAddRMSNormKernel<8u, __nv_bfloat16>(__nv_bfloat16*, __nv_bfloat16*, "
     "__nv_bfloat16*, unsigned int, unsigned int, unsigned int, float, float)"},
    {kRope,
     "void flashinfer::BatchQKApplyRotaryPosIdsCosSinCacheKernel<false, 128u, 8u, 16u, __nv_bfloat16, long>("
     "__nv_bfloat16*, __nv_bfloat16*, __nv_bfloat16*, __nv_bfloat16*, float*, long*, unsigned int)"},
    {kKvWrite,
     "void (anonymous namespace)::store_kvcache<2048l, 4, false, long>((anonymous "
     "namespace)::StoreKVCacheParams)"},
    {kFusedQkNormRope,
     "void fused_qk_norm_rope_cache_kernel<__nv_bfloat16, 128, true>(__nv_bfloat16*, long const*, float, int)"},
    {kPrefillAttention,
     "void flashinfer::BatchPrefillWithPagedKVCacheKernel<flashinfer::KernelTraits<(flashinfer::MaskMode)1, "
     "128u, 2u, 2u, 8u, 8u, 4u, 1u, __nv_bfloat16>, PagedParams>(PagedParams)"},
    {kDecodeAttention,
     "void flashinfer::BatchDecodeWithPagedKVCacheKernel<(flashinfer::PosEncodingMode)0, 2u, 1u, 8u, 16u, 4u, "
     "2u, flashinfer::DefaultAttention<false, false, false, false>, Params>(Params)"},
    {kActivation,
     "void flashinfer::activation::act_and_mul_kernel<__nv_bfloat16, &(float silu<float>(float const&))>("
     "__nv_bfloat16*, __nv_bfloat16 const*, int)"},
    {kMoeTopK,
     "void topkGatingSoftmax<__nv_bfloat16, 8, 64, 4, 16>(__nv_bfloat16 const*, bool const*, float*, int, "
     "int*)"},
    {kMoeAlign, "void moe_align_block_size_kernel<int>(int const*, int*, int*, int*, int, int, unsigned long, int*)"},
    {kMoeExperts, "fused_moe_kernel"},
    {kMoeSum, "_moe_sum_reduce_kernel"},
    {kConvolution, "_causal_conv1d_update_kernel"},
    {kPrefillDeltaRule, "chunk_gated_delta_rule_fwd_kernel_h_blockdim64"},
    {kDecodeDeltaRule, "fused_sigmoid_gating_delta_rule_update_kernel"},
    {kGatedNorm, "layer_norm_gated_fwd_kernel"},
    {kKvOffload,
     "void transfer_kernel_impl<&(get_global_offset_lf<char const>), &(get_global_offset_pf<char>), false>("
     "void const*, void*, long const*, long const*, long)"},
    {kPositions,
     "void at::native::vectorized_elementwise_kernel<2, at::native::CUDAFunctorOnSelf_add<long>, "
     "std::array<char*, 2ul> >(int, at::native::CUDAFunctorOnSelf_add<long>, std::array<char*, 2ul>)"},
    {kSoftmax,
     "void at::native::(anonymous namespace)::cunn_SoftMaxForward<4, float, float, float, "
     "at::native::(anonymous namespace)::SoftMaxForwardEpilogue>(float*, float const*, int)"},
    {kSample,
     "void flashinfer::sampling::TopKTopPSamplingFromProbKernel<1024u, (cub::BlockScanAlgorithm)2, "
     "(cub::BlockReduceAlgorithm)2, 4u, true, float, int>(float*, int*, float*, int*, unsigned int)"},
    {kTopK,
     "void at::native::mbtopk::gatherTopK<float, unsigned int, 2>(at::cuda::detail::TensorInfo<float const, "
     "unsigned int>, unsigned int, unsigned int, bool)"},
};

std::string_view KernelName(const Options& options, KernelKind kind) {
  if (options.engine == Engine::kVllm && kVllmNames.contains(kind)) return kVllmNames.at(kind);
  if (options.vendor == Vendor::kRocm && kRocmNames.contains(kind)) return kRocmNames.at(kind);
  return kCommonNames.at(kind);
}

}  // namespace

Kernel MakeKernel(const Options& options, KernelKind kind, std::int64_t bytes, std::int64_t flops) {
  const std::string_view name = KernelName(options, kind);
  // Triton's kernels, which are neither mangled nor have a signature, go through the driver.
  const bool triton = !name.ends_with(')') && !name.starts_with("_Z");
  return {.name = std::string(name),
          .duration = kMinKernelTime + std::llround(RooflineNanos(options, bytes, flops) / 0.65),
          .by_driver = triton};
}

Kernel MakeGemm(const Options& options, std::int64_t m, std::int64_t n, std::int64_t k) {
  const std::uint64_t choice = Mix(n * 1'000'003 + k);
  const double efficiency = 0.56 + 0.01 * static_cast<double>(choice % 25);
  const double roofline = RooflineNanos(options, 2 * (m * k + k * n + m * n), 2 * m * n * k);
  const std::int64_t tile_m = std::clamp<std::int64_t>((m + 7) / 8 * 8, 8, 128);
  // The tile depends only on n, so that two projections can share a kernel, as real ones do.
  const std::uint64_t tile_n = 64 * (1 + Mix(n) % 5);
  std::string name =
      options.vendor == Vendor::kRocm
          ? fmt::format(
                "Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT{}x{}x64_MI16x16x1_SN_LDSB1_AFC1_AFEM1_ASEM1_"
                "CLR1_CADS0_DTVA0_DTVB0_EPS0_GRVWA8_GRVWB8_GSUAMB_ISA942_IU1_K1_WS64_WG64_4_1",
                tile_n, tile_m)
          : fmt::format("nvjet_tst_{}x{}_64x{}_2x1_v_bz_TNT", tile_n, tile_m, m > 64 ? 4 : 8);
  return {.name = std::move(name),
          .duration = std::max<Nanos>(kMinKernelTime, std::llround(roofline / efficiency)),
          .by_driver = true};
}

Kernel MakeCopy(const Options& options, bool to_device, std::int64_t bytes) {
  const char* host = options.vendor == Vendor::kRocm ? "Host" : "Pinned";
  return {.name = to_device ? fmt::format("Memcpy HtoD ({} -> Device)", host)
                            : fmt::format("Memcpy DtoH (Device -> {})", host),
          .duration = 1'200 + bytes / kHostLinkBytesPerNano,
          .copy_bytes = bytes};
}

Kernel MakeCollective(const Options& options, Collective collective) {
  const bool rocm = options.vendor == Vendor::kRocm;
  Kernel kernel{.duration = kCollectiveLatency + 2 * collective.elements_out / kLinkBytesPerNano};
  if (collective.name.empty()) {
    const char* owner = rocm ? "aiter" : options.engine == Engine::kVllm ? "vllm" : "sglang";
    kernel.name = fmt::format(
        "void {0}::cross_device_reduce_1stage<{1}, {2}>({0}::RankData*, {0}::RankSignals, "
        "{0}::Signal*, {1}*, int, int)",
        owner, rocm ? "__hip_bfloat16" : "__nv_bfloat16", collective.members.size());
  } else {
    const char* operation = rocm                                   ? "Generic"
                            : collective.name == "allreduce"       ? "AllReduce_Sum_bf16_RING_LL"
                            : collective.name == "_allgather_base" ? "AllGather_RING_LL"
                                                                   : "SendRecv";
    kernel.name = fmt::format("ncclDevKernel_{}(ncclDevKernelArgsStorage<4096ul>)", operation);
    kernel.by_driver = true;
  }
  kernel.collective = std::make_shared<const Collective>(std::move(collective));
  return kernel;
}

}  // namespace stepscope::synth
