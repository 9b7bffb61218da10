#include "analysis/roofline/operators.h"

#include <algorithm>

namespace stepscope::roofline {
namespace {

using enum Layout;

// Add an operator only after reading its argument order in the engine's source.
constexpr Signature kSignatures[] = {
    {"aten::mm"},
    {"aten::linear"},
    {"aten::_int_mm"},
    {"aten::_scaled_mm"},
    {"aten::addmm", kPlain, 1, 2},
    {"aten::_addmm_activation", kPlain, 1, 2},
    {"aten::bmm", kBatched},
    {"aten::baddbmm", kBatched, 1, 2},
    {"aten::_scaled_dot_product_flash_attention", kDense, 0, 4},
    {"aten::_scaled_dot_product_efficient_attention", kDense, 0, 6},
    {"aten::_scaled_dot_product_cudnn_attention", kDense, 0, 6},

    {"aiter::gemm_a16w16"},
    {"aiter::gemm_a8w8_CK"},
    {"aiter::gemm_a8w8_bpreshuffle"},
    {"aiter::gemm_a8w8_blockscale"},
    {"aiter::mha_batch_prefill", kRagged},
    {"aiter::fused_moe_", kExperts},

    // vLLM
    {"_C::cutlass_scaled_mm", kPlain, 1, 2},
    {"_C::cutlass_scaled_mm_azp", kPlain, 1, 2},
    {"_C::cutlass_scaled_fp4_mm", kFp4, 1, 2},
    {"_C::dsv3_fused_a_gemm", kPlain, 1, 2},
    {"_C::fp32_router_gemm", kPlain, 1, 2},
    {"_C::marlin_gemm", kWeightOnly, 0, 2},
    {"_C::machete_mm", kWeightOnly},
    {"_C::awq_gemm", kWeightOnly},
    {"_C::gptq_gemm", kWeightOnly},
    {"_rocm_C::wvSplitK", kPlain, 1, 0},
    {"_rocm_C::LLMM1", kPlain, 1, 0},
    {"vllm::rocm_unquantized_gemm"},
    {"vllm::cuda_flashinfer_bf16_gemm"},
    {"vllm::cuda_skinny_unquantized_gemm"},
    {"vllm::rocm_per_tensor_float_w8a8_scaled_mm_impl"},
    {"vllm::rocm_aiter_w8a8_gemm"},
    {"vllm::_rocm_aiter_preshuffled_per_token_w8a8_gemm"},
    {"vllm::rocm_aiter_hipb_mm_fp8"},
    {"vllm::rocm_aiter_triton_per_tensor_fp8_gemm"},
    {"vllm::rocm_aiter_gemm_a8w8_blockscale"},
    {"vllm::rocm_aiter_gemm_a8w8_blockscale_bpreshuffle"},
    {"vllm::rocm_aiter_triton_gemm_a8w8_blockscale"},
    {"vllm::rocm_aiter_triton_gemm_a8w8_blockscale_preshuffle"},
    {"vllm::w8a8_triton_block_scaled_mm_func"},
    {"vllm::fp8_gemm_nt_op", kPlain, 0, 2},  // DeepGEMM
    {"vllm::mm_mxfp8"},
    {"vllm::flashinfer_mm_fp4", kFp4},
    {"vllm::bmm_fp8", kBatched},
    {"vllm::unified_attention_with_output", kNewKeys},
    {"_vllm_fa2_C::varlen_fwd", kRagged},
    {"_vllm_fa3_C::fwd", kRagged},
    {"vllm::fused_experts", kExperts},
    {"vllm::moe_forward", kOpaqueExperts},
    {"vllm::moe_forward_shared", kOpaqueExperts},

    // SGLang
    {"sgl_kernel::fp8_scaled_mm"},
    {"sgl_kernel::int8_scaled_mm"},
    {"sgl_kernel::fp8_blockwise_scaled_mm"},
    {"sgl_kernel::bmm_fp8", kBatched},
    {"sgl_kernel::dsv3_fused_a_gemm", kPlain, 1, 2},
    {"sgl_kernel::dsv3_router_gemm", kPlain, 1, 2},
    {"sgl_kernel::cutlass_scaled_fp4_mm", kFp4, 1, 2},
    {"sgl_kernel::fwd", kRagged},
    {"sglang::fp8_blockwise_scaled_mm", kPlain, 1, 2},
    {"sglang::deep_gemm_fp8_fp8_bf16_nt", kPlain, 0, 2},
    {"sglang::deep_gemm_mxfp8_fp8_bf16_nt", kPlain, 0, 2},
    {"sglang::flashinfer_gemm_fp8_nt_groupwise"},
    {"sglang::flashinfer_mm_mxfp8"},
    {"sglang::flashinfer_bmm_fp8_batched", kBatched},
    {"sglang::bf16_gemm_dispatch"},
    {"sglang::tiny_gemm_bf16"},
    {"sglang::cutedsl_tgv_bf16_gemm"},
    {"sglang::cutedsl_tgv_bf16_gemm_out"},
    {"sglang::jit_dsv3_fused_a_gemm"},
    {"sglang::cutedsl_dsv3_fused_a_gemm"},
    {"sglang::fp4_gemm", kFp4},
    {"sglang::aiter_gemm_afp4wfp4", kFp4},
    {"sglang::aiter_gemm_a4w4", kFp4},
    {"sglang::unified_apply_gptq_marlin_gemm", kWeightOnly},
    {"sglang::unified_apply_gptq_marlin_gemm_with_wtype", kWeightOnly},
    {"sglang::apply_fp8_marlin_linear", kWeightOnly},
    {"sglang::apply_fp4_marlin_linear", kWeightOnly},
    {"sglang::inplace_fused_experts", kExperts},
    {"sglang::outplace_fused_experts", kExperts},

    // TensorRT-LLM
    {"trtllm::cublas_mm"},
    {"trtllm::cublas_scaled_mm"},
    {"trtllm::cuda_scaled_mm"},
    {"trtllm::dsv3_router_gemm_op"},
    {"trtllm::fp8_block_scaling_gemm"},
    {"trtllm::fp4_gemm", kFp4},
    {"trtllm::nvfp4_gemm", kFp4},
};

}  // namespace

Kind KindOf(Layout layout) {
  return layout <= kBatched ? Kind::kGemm : layout <= kNewKeys ? Kind::kAttention : Kind::kMoe;
}

const Signature* FindSignature(std::string_view name) {
  const auto* found = std::find_if(std::begin(kSignatures), std::end(kSignatures),
                                   [&](const Signature& signature) { return signature.name == name; });
  return found == std::end(kSignatures) ? nullptr : found;
}

}  // namespace stepscope::roofline
