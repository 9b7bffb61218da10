#include "trace/synth/kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace stepscope::synth {
namespace {

constexpr Nanos kShortestKernel = 2'000;
constexpr Nanos kCollectiveLatency = 8'000;
constexpr std::int64_t kLinkBytesPerNano = 300;
constexpr std::int64_t kHostLinkBytesPerNano = 40;

// The time at the data sheet's dense BF16 and memory rates.
double RooflineNanos(const Options& options, std::int64_t bytes, std::int64_t flops) {
  const bool rocm = options.vendor == Vendor::kRocm;
  return std::max(static_cast<double>(bytes) / (rocm ? 5'300 : 3'350),
                  static_cast<double>(flops) / (rocm ? 1'307'400 : 989'400));
}

// Empty where ROCm runs the same kernel as NVIDIA.
std::string_view RocmName(Role role) {
  switch (role) {
    case Role::kNorm:
      return "_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi64ELi8ELb0ELb0ELb1ELi1EEEvPT0_PT_PfS4_S4_S4_diiiiiiib";
    case Role::kAddNorm:
      return "_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi256ELi16ELb1ELb0ELb1ELi1EEEvPT0_PT_PfS4_S4_S4_diiiiiiib";
    case Role::kRope:
      return "void rotary_embedding_kernel<c10::BFloat16, true>(long const*, c10::BFloat16*, c10::BFloat16*, "
             "c10::BFloat16 const*, int, long, long, long, int, int, int)";
    case Role::kPrefillAttention:
      return "void ck_tile::kentry<2, ck_tile::FmhaBatchPrefillWithPagedKVCacheKernel<"
             "ck_tile::BlockFmhaBatchPrefillPipelineQRKSVSAsync> >(ck_tile::FmhaFwdBatchModeKargs)";
    case Role::kDecodeAttention:
      return "void paged_attention_ll4mi_QKV_mfma16_kernel<__hip_bfloat16, __hip_bfloat16, "
             "(vllm::Fp8KVCacheDataType)0, 1, 128, 256, false, 4>(__hip_bfloat16 const*, __hip_bfloat16 const*, float)";
    case Role::kActivation:
      return "_ZN7sgl_hip10activation18act_and_mul_kernelI14__hip_bfloat16TnPFT_RKS3_EXadL_Z4siluIS2_ES3_S5_EEEEvPS3_"
             "PS4_i";
    default:
      return {};
  }
}

// Empty where vLLM has no kernel of its own.
std::string_view VllmName(Role role) {
  switch (role) {
    case Role::kNorm:
      return "void vllm::rms_norm_kernel<c10::BFloat16, 8, 2>(c10::BFloat16*, c10::BFloat16 const*, long, float, int)";
    case Role::kAddNorm:
      return "std::enable_if<(((8)>(0)))&&vllm::_typeConvert<c10::BFloat16>::exists, void>::type "
             "vllm::fused_add_rms_norm_kernel<c10::BFloat16, 8>(c10::BFloat16*, long, c10::BFloat16*, "
             "c10::BFloat16 const*, float, int, int)";
    case Role::kRope:
      return "void vllm::rotary_embedding_kernel<c10::BFloat16, true>(long const*, c10::BFloat16*, c10::BFloat16*, "
             "c10::BFloat16 const*, int, long, long, long, int, int, int)";
    case Role::kKvWrite:
      return "void vllm::reshape_and_cache_flash_kernel<__nv_bfloat16, __nv_bfloat16, (vllm::Fp8KVCacheDataType)0>("
             "__nv_bfloat16 const*, __nv_bfloat16 const*, __nv_bfloat16*, __nv_bfloat16*, long const*, long, int)";
    case Role::kActivation:
      return "void vllm::act_and_mul_kernel<c10::BFloat16, &(c10::BFloat16 vllm::silu_kernel<c10::BFloat16>("
             "c10::BFloat16 const&)), true>(c10::BFloat16*, c10::BFloat16 const*, int)";
    default:
      return {};
  }
}

std::string_view CommonName(Role role) {
  switch (role) {
    case Role::kEmbedding:
    case Role::kGather:
      return "void at::native::vectorized_gather_kernel<16, long>(char*, char*, long*, int, long, long, long, long, "
             "bool)";
    case Role::kAdd:
      return "void at::native::vectorized_elementwise_kernel<8, at::native::CUDAFunctor_add<c10::BFloat16>, "
             "std::array<char*, 3ul> >(int, at::native::CUDAFunctor_add<c10::BFloat16>, std::array<char*, 3ul>)";
    case Role::kNorm:
      return "void flashinfer::norm::RMSNormKernel<8u, __nv_bfloat16>(__nv_bfloat16*, __nv_bfloat16*, __nv_bfloat16*, "
             "unsigned int, unsigned int, unsigned int, float, float)";
    case Role::kAddNorm:
      return "void flashinfer::norm::FusedAddRMSNormKernel<8u, __nv_bfloat16>(__nv_bfloat16*, __nv_bfloat16*, "
             "__nv_bfloat16*, unsigned int, unsigned int, unsigned int, float, float)";
    case Role::kRope:
      return "void flashinfer::BatchQKApplyRotaryPosIdsCosSinCacheKernel<false, 128u, 8u, 16u, __nv_bfloat16, long>("
             "__nv_bfloat16*, __nv_bfloat16*, __nv_bfloat16*, __nv_bfloat16*, float*, long*, unsigned int)";
    case Role::kKvWrite:
      return "void (anonymous namespace)::store_kvcache<2048l, 4, false, long>((anonymous "
             "namespace)::StoreKVCacheParams)";
    case Role::kFusedQkNormRope:
      return "void fused_qk_norm_rope_cache_kernel<__nv_bfloat16, 128, true>(__nv_bfloat16*, long const*, float, int)";
    case Role::kPrefillAttention:
      return "void flashinfer::BatchPrefillWithPagedKVCacheKernel<flashinfer::KernelTraits<(flashinfer::MaskMode)1, "
             "128u, 2u, 2u, 8u, 8u, 4u, 1u, __nv_bfloat16>, PagedParams>(PagedParams)";
    case Role::kDecodeAttention:
      return "void flashinfer::BatchDecodeWithPagedKVCacheKernel<(flashinfer::PosEncodingMode)0, 2u, 1u, 8u, 16u, 4u, "
             "2u, flashinfer::DefaultAttention<false, false, false, false>, Params>(Params)";
    case Role::kActivation:
      return "void flashinfer::activation::act_and_mul_kernel<__nv_bfloat16, &(float silu<float>(float const&))>("
             "__nv_bfloat16*, __nv_bfloat16 const*, int)";
    case Role::kMoeTopK:
      return "void topkGatingSoftmax<__nv_bfloat16, 8, 64, 4, 16>(__nv_bfloat16 const*, bool const*, float*, int, "
             "int*)";
    case Role::kMoeAlign:
      return "void moe_align_block_size_kernel<int>(int const*, int*, int*, int*, int, int, unsigned long, int*)";
    case Role::kMoeExperts:
      return "fused_moe_kernel";
    case Role::kMoeSum:
      return "_moe_sum_reduce_kernel";
    case Role::kConvolution:
      return "_causal_conv1d_update_kernel";
    case Role::kPrefillDeltaRule:
      return "chunk_gated_delta_rule_fwd_kernel_h_blockdim64";
    case Role::kDecodeDeltaRule:
      return "fused_sigmoid_gating_delta_rule_update_kernel";
    case Role::kGatedNorm:
      return "layer_norm_gated_fwd_kernel";
    case Role::kKvOffload:
      return "void transfer_kernel_impl<&(get_global_offset_lf<char const>), &(get_global_offset_pf<char>), false>("
             "void const*, void*, long const*, long const*, long)";
    case Role::kPositions:
      return "void at::native::vectorized_elementwise_kernel<2, at::native::CUDAFunctorOnSelf_add<long>, "
             "std::array<char*, 2ul> >(int, at::native::CUDAFunctorOnSelf_add<long>, std::array<char*, 2ul>)";
    case Role::kSoftmax:
      return "void at::native::(anonymous namespace)::cunn_SoftMaxForward<4, float, float, float, "
             "at::native::(anonymous namespace)::SoftMaxForwardEpilogue>(float*, float const*, int)";
    case Role::kSample:
      return "void flashinfer::sampling::TopKTopPSamplingFromProbKernel<1024u, (cub::BlockScanAlgorithm)2, "
             "(cub::BlockReduceAlgorithm)2, 4u, true, float, int>(float*, int*, float*, int*, unsigned int)";
    case Role::kTopK:
      return "void at::native::mbtopk::gatherTopK<float, unsigned int, 2>(at::cuda::detail::TensorInfo<float const, "
             "unsigned int>, unsigned int, unsigned int, bool)";
  }
  return {};
}

}  // namespace

Kernel MakeKernel(const Options& options, Role role, std::int64_t bytes, std::int64_t flops) {
  std::string_view name = options.engine == Engine::kVllm ? VllmName(role) : "";
  if (name.empty() && options.vendor == Vendor::kRocm) name = RocmName(role);
  if (name.empty()) name = CommonName(role);
  // Triton's kernels, which are neither mangled nor have a signature, go through the driver.
  const bool triton = !name.ends_with(')') && !name.starts_with("_Z");
  return {.name = std::string(name),
          .duration = kShortestKernel + std::llround(RooflineNanos(options, bytes, flops) / 0.65),
          .by_driver = triton};
}

Kernel MakeGemm(const Options& options, std::int64_t m, std::int64_t n, std::int64_t k) {
  const std::uint64_t choice = Mix(n * 1'000'003 + k);
  const double efficiency = 0.56 + 0.01 * static_cast<double>(choice % 25);
  const double roofline = RooflineNanos(options, 2 * (m * k + k * n + m * n), 2 * m * n * k);
  const std::int64_t tile_m = std::clamp<std::int64_t>((m + 7) / 8 * 8, 8, 128);
  // The tile follows n alone, so that two projections share a kernel, as real ones do.
  const std::uint64_t tile_n = 64 * (1 + Mix(n) % 5);
  std::string name =
      options.vendor == Vendor::kRocm
          ? fmt::format(
                "Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT{}x{}x64_MI16x16x1_SN_LDSB1_AFC1_AFEM1_ASEM1_"
                "CLR1_CADS0_DTVA0_DTVB0_EPS0_GRVWA8_GRVWB8_GSUAMB_ISA942_IU1_K1_WS64_WG64_4_1",
                tile_n, tile_m)
          : fmt::format("nvjet_tst_{}x{}_64x{}_2x1_v_bz_TNT", tile_n, tile_m, m > 64 ? 4 : 8);
  return {.name = std::move(name),
          .duration = std::max<Nanos>(kShortestKernel, std::llround(roofline / efficiency)),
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
