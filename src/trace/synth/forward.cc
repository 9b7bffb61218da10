#include "trace/synth/forward.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>

#include "trace/synth/dialect.h"
#include "trace/synth/kernels.h"

namespace stepscope::synth {
namespace {

constexpr std::int64_t kElementBytes = 2;
constexpr std::int64_t kCacheSlots = 262'144;

void Communicate(ProgramBuilder& b, std::string_view function, Collective collective) {
  const Dialect& dialect = DialectOf(b.options.engine);
  if (collective.members.empty()) collective.members = collective.group.ranks;
  const std::string op = collective.name.empty() ? dialect.Operator("all_reduce") : "record_param_comms";
  const Tensor input{{collective.elements_in}};
  const auto frame = b.Frames({fmt::format("{}{}(504): {}", dialect.root, dialect.distributed, function)});
  b.Run(op, {input}, MakeCollective(b.options, std::move(collective)));
}

// Writes one forward pass as the modules that a Python model would call.
class ForwardWriter {
 public:
  ForwardWriter(ProgramBuilder& builder, const Pass& pass) : b_(builder), pass_(pass) {}

  void CausalLm() {
    const int stage = pass_.draft ? 0 : b_.place.pipeline;
    const int stages = pass_.draft ? 1 : options_.pipeline;
    const int layers = pass_.draft ? 1 : static_cast<int>(options_.layers.size());
    const auto frame =
        b_.Frames({dialect_.ModelFrame(pass_.draft ? "llama_eagle3.py(247): forward" : "qwen3.py(507): forward")});
    {
      const auto model = b_.Module(pass_.draft ? "LlamaModel" : "Qwen3Model", pass_.draft ? "draft" : "model",
                                   dialect_.ModelFrame("qwen2.py(340): forward"));
      if (stage == 0) Embedding();
      for (int layer = layers * stage / stages; layer < layers * (stage + 1) / stages; ++layer) Layer(layer);
      if (stage + 1 < stages) return;
      AddNorm("norm");
    }
    Logits();
  }

 private:
  std::int64_t Shard(std::int64_t size) const { return std::max<std::int64_t>(1, size / options_.tensor); }

  // Runs an operator whose kernel reads and writes each of its inputs once.
  void Elementwise(const std::string& op, KernelKind kind, const std::vector<Tensor>& inputs) {
    std::int64_t elements = 0;
    for (const Tensor& input : inputs) {
      std::int64_t size = 1;
      for (const std::int64_t dim : input.dims) size *= dim;
      elements += size;
    }
    b_.Run(op, inputs, MakeKernel(options_, kind, 2 * kElementBytes * elements));
  }

  void AllReduce() {
    if (options_.tensor == 1) return;
    Communicate(b_, "all_reduce",
                {options_.custom_all_reduce ? "" : "allreduce", tokens_ * hidden_, tokens_ * hidden_, tensor_group_});
  }

  void Gemm(std::int64_t m, std::int64_t n, std::int64_t k) {
    const auto frames = b_.Frames({dialect_.Frame(dialect_.linear_wrapper), "<built-in function linear>"});
    const auto outer = b_.Operator("aten::linear", {{{m, k}}, {{n, k}}, {{}, ""}});
    b_.Run("aten::mm", {{{m, k}}, {{k, n}}}, MakeGemm(options_, m, n, k));
  }

  void ColumnLinear(const std::string& class_name, const std::string& attribute, std::int64_t n) {
    const auto module = b_.Module(class_name, attribute, dialect_.LayerFrame("linear.py(452): forward"));
    Gemm(tokens_, n, hidden_);
  }

  void RowLinear(const std::string& attribute, std::int64_t k, bool reduce = true) {
    const auto module = b_.Module("RowParallelLinear", attribute, dialect_.LayerFrame("linear.py(1488): forward"));
    Gemm(tokens_, hidden_, k);
    if (reduce) AllReduce();
  }

  void Embedding() {
    const auto module = b_.Module("VocabParallelEmbedding", "embed_tokens",
                                  dialect_.LayerFrame("vocab_parallel_embedding.py(471): forward"));
    b_.Run("aten::index_select", {{{Shard(model_.vocabulary), hidden_}}, {{}, "Scalar"}, {{tokens_}, "long int"}},
           MakeKernel(options_, KernelKind::kEmbedding, 2 * kElementBytes * tokens_ * hidden_));
    AllReduce();
  }

  void Norm(const std::string& attribute, std::int64_t rows, std::int64_t width) {
    const auto module = b_.Module("RMSNorm", attribute, dialect_.LayerFrame("layernorm.py(118): forward_cuda"));
    Elementwise(dialect_.Operator("rmsnorm"), KernelKind::kNorm, {{{rows, width}}, {{width}}});
  }

  void AddNorm(const std::string& attribute) {
    const Tensor states{{tokens_, hidden_}};
    if (options_.split_add_norm) {
      Elementwise("aten::add", KernelKind::kAdd, {states, states});
      Norm(attribute, tokens_, hidden_);
      return;
    }
    const auto module = b_.Module("RMSNorm", attribute, dialect_.LayerFrame("layernorm.py(118): forward_cuda"));
    Elementwise(dialect_.Operator("fused_add_rmsnorm"), KernelKind::kAddNorm, {states, states, {{hidden_}}});
  }

  void Layer(int index) {
    const LayerKind kind = pass_.draft ? LayerKind::kDense : options_.layers[index];
    const char* class_name = pass_.draft                           ? "LlamaDecoderLayer"
                             : kind == LayerKind::kLinearAttention ? "Qwen3LinearDecoderLayer"
                                                                   : "Qwen3DecoderLayer";
    const auto module = b_.Module(class_name, std::to_string(index), dialect_.ModelFrame("qwen3.py(384): forward"));
    if (!pass_.draft) {
      b_.layer = index;
      b_.AddHostStalls();
    }
    // The first layer has no residual to add.
    index == 0 ? Norm("input_layernorm", tokens_, hidden_) : AddNorm("input_layernorm");
    kind == LayerKind::kLinearAttention ? DeltaNet() : Attention();
    AddNorm("post_attention_layernorm");
    kind == LayerKind::kMoe ? Moe() : DenseMlp();
    b_.layer = -1;
  }

  void Attention() {
    const std::int64_t size = model_.head_size, heads = Shard(model_.heads), kv_heads = Shard(model_.kv_heads);
    const Tensor query{{tokens_, heads * size}}, key{{tokens_, kv_heads * size}};
    const auto module = b_.Module("Qwen3Attention", "self_attn", dialect_.ModelFrame("qwen3.py(263): forward"));
    ColumnLinear("QKVParallelLinear", "qkv_proj", (heads + 2 * kv_heads) * size);
    if (options_.split_qk_norm_rope) {
      Norm("q_norm", tokens_ * heads, size);
      Norm("k_norm", tokens_ * kv_heads, size);
      // One instance serves all layers.
      const auto rope = b_.Module("RotaryEmbedding", "/rotary_emb",
                                  dialect_.LayerFrame("rotary_embedding/base.py(170): forward_cuda"));
      Elementwise(dialect_.Operator("rotary_embedding"), KernelKind::kRope, {{{tokens_}, "long int"}, query, key});
    } else {
      Elementwise(dialect_.Operator("fused_qk_norm_rope_cache"), KernelKind::kFusedQkNormRope, {query, key, key});
    }
    const bool cuts_graph = options_.piecewise && b_.mode == ProgramBuilder::Mode::kReplay;
    if (cuts_graph) b_.mode = ProgramBuilder::Mode::kEager;
    {
      const auto core =
          b_.Module(std::string(dialect_.attention_class), "attn", dialect_.LayerFrame("attention.py(105): forward"));
      const bool vllm = options_.engine == Engine::kVllm;
      const char* function = vllm            ? "(1064): forward"
                             : pass_.prefill ? "(752): forward_extend"
                                             : "(871): forward_decode";
      const auto backend = b_.Frames({dialect_.Frame(dialect_.attention_backend) + function});
      if (options_.split_qk_norm_rope) {
        Elementwise(vllm ? "_C_cache_ops::reshape_and_cache_flash" : dialect_.Operator("store_cache"),
                    KernelKind::kKvWrite, {key, key});
      }
      const Tensor keys{{vllm ? tokens_ : kCacheSlots, kv_heads, size}};
      const std::int64_t elements = 2 * size * (tokens_ * heads + pass_.kv_tokens * kv_heads);
      b_.Run(vllm ? "vllm::unified_attention_with_output" : dialect_.Operator("paged_attention"),
             {{{tokens_, heads, size}}, keys, keys},
             MakeKernel(options_, pass_.prefill ? KernelKind::kPrefillAttention : KernelKind::kDecodeAttention,
                        kElementBytes * elements, 4 * pass_.attended_pairs * heads * size));
    }
    if (cuts_graph) {
      b_.Append(Action::kReplay);
      b_.mode = ProgramBuilder::Mode::kReplay;
    }
    RowLinear("o_proj", heads * size);
  }

  void DeltaNet() {
    const std::int64_t size = model_.head_size, heads = Shard(model_.heads), width = heads * size;
    const auto module =
        b_.Module("Qwen3GatedDeltaNet", "linear_attn", dialect_.ModelFrame("qwen3_next.py(412): forward"));
    ColumnLinear("ColumnParallelLinear", "in_proj_qkvz", 3 * width);
    // Triton kernels are launched with no operator around them.
    Elementwise("", KernelKind::kConvolution, {{{tokens_, 2 * width}}});
    pass_.prefill ? Elementwise("", KernelKind::kPrefillDeltaRule, {{{tokens_, 8 * width}}})
                  : Elementwise("", KernelKind::kDecodeDeltaRule, {{{tokens_, heads, size, size}}});
    Elementwise("", KernelKind::kGatedNorm, {{{tokens_, width}}});
    RowLinear("out_proj", width);
  }

  void Activation(std::int64_t rows, std::int64_t width) {
    Elementwise(dialect_.Operator("silu_and_mul"), KernelKind::kActivation, {{{rows, 2 * width}}});
  }

  void Mlp(const std::string& attribute, std::int64_t width, bool reduce) {
    const auto module = b_.Module("Qwen2MLP", attribute, dialect_.ModelFrame("qwen2.py(94): forward"));
    ColumnLinear("MergedColumnParallelLinear", "gate_up_proj", 2 * width);
    {
      const auto act = b_.Module("SiluAndMul", "act_fn", dialect_.LayerFrame("activation.py(72): forward_cuda"));
      Activation(tokens_, width);
    }
    RowLinear("down_proj", width, reduce);
  }

  // Orders the two streams. After kFork, launches go to the side stream.
  void OrderStreams(Action action) {
    if (!options_.side_stream) return;
    b_.Call(RuntimeCall(options_, "EventRecord"));
    b_.Call(RuntimeCall(options_, "StreamWaitEvent"));
    b_.Append(action);
    b_.side_stream = action == Action::kFork;
  }

  void DenseMlp() {
    OrderStreams(Action::kFork);
    if (options_.side_stream) {
      // Its size follows the weights, so that it is long enough for a table row but ends before the first GEMM does.
      Elementwise(dialect_.Operator("transfer_kv_per_layer"), KernelKind::kKvOffload,
                  {{{hidden_, Shard(model_.intermediate) / 4}}});
    }
    b_.side_stream = false;
    Mlp("mlp", Shard(model_.intermediate), true);
    OrderStreams(Action::kJoin);
  }

  void Exchange(std::string_view function) {
    if (options_.expert == 1) return;
    const std::int64_t elements = Shard(tokens_ * model_.experts_per_token) * hidden_;
    Communicate(b_, function, {"all_to_allv", elements, elements, GroupOf(options_, b_.place.rank, Axis::kExpert)});
  }

  void Moe() {
    const auto module = b_.Module("Qwen3MoeSparseMoeBlock", "mlp", dialect_.ModelFrame("qwen3_moe.py(281): forward"));
    OrderStreams(Action::kFork);
    Mlp("shared_expert", Shard(4 * model_.expert_intermediate), false);
    b_.side_stream = false;
    ColumnLinear("ReplicatedLinear", "gate", model_.experts);
    Elementwise(dialect_.Operator("topk_softmax"), KernelKind::kMoeTopK, {{{tokens_, model_.experts}}});
    RoutedExperts();
    OrderStreams(Action::kJoin);
    AllReduce();
  }

  void RoutedExperts() {
    const auto module = b_.Module("FusedMoE", "experts", dialect_.LayerFrame("fused_moe/layer.py(1760): forward"));
    // Expert parallelism shares out whole experts; tensor parallelism splits each one.
    const bool whole = options_.expert > 1;
    const std::int64_t experts = std::max(1, model_.experts / options_.expert);
    const std::int64_t width = whole ? model_.expert_intermediate : Shard(model_.expert_intermediate);
    const std::int64_t rows = whole ? Shard(tokens_ * model_.experts_per_token) : tokens_ * model_.experts_per_token;
    const auto multiply = [&](std::int64_t n) {
      const std::int64_t elements = std::min(experts, rows) * n * hidden_ + rows * (n + hidden_);
      b_.Run("", {}, MakeKernel(options_, KernelKind::kMoeExperts, kElementBytes * elements, 2 * rows * n * hidden_));
    };
    Exchange("dispatch");
    {
      const std::string name = options_.engine == Engine::kSglang ? "sglang::inplace_fused_experts"
                               : options_.engine == Engine::kVllm ? "vllm::fused_experts"
                                                                  : dialect_.Operator("fused_experts");
      const auto op = b_.Operator(name, {{{tokens_, hidden_}},
                                         {{experts, 2 * width, hidden_}},
                                         {{experts, hidden_, width}},
                                         {{tokens_, model_.experts_per_token}, "float"},
                                         {{tokens_, model_.experts_per_token}, "int"}});
      Elementwise(dialect_.Operator("moe_align_block_size"), KernelKind::kMoeAlign, {{{rows}, "int"}});
      multiply(2 * width);
      Activation(rows, width);
      multiply(width);
      Elementwise("", KernelKind::kMoeSum, {{{rows, hidden_}}});
    }
    Exchange("combine");
  }

  void Logits() {
    const auto module = b_.Module("LogitsProcessor", pass_.draft ? "draft_logits" : "logits_processor",
                                  dialect_.LayerFrame("logits_processor.py(286): forward"));
    const std::int64_t columns = Shard(model_.vocabulary);
    Gemm(pass_.logit_rows, columns, hidden_);
    if (options_.tensor == 1) return;
    const std::int64_t elements = pass_.logit_rows * columns;
    Communicate(b_, "all_gather", {"_allgather_base", elements, elements * options_.tensor, tensor_group_});
  }

  ProgramBuilder& b_;
  const Pass& pass_;
  const Options& options_ = b_.options;
  const Model& model_ = options_.model;
  const Dialect& dialect_ = DialectOf(options_.engine);
  const Group tensor_group_ = GroupOf(options_, b_.place.rank, Axis::kTensor);
  const std::int64_t tokens_ = pass_.tokens;
  const std::int64_t hidden_ = model_.hidden;
};

}  // namespace

void BuildForward(ProgramBuilder& builder, const Pass& pass) { ForwardWriter(builder, pass).CausalLm(); }

void BuildPipelineTransfer(ProgramBuilder& builder, const Pass& pass, int direction) {
  const int stage = builder.place.pipeline, peer = stage + direction;
  if (pass.draft || peer < 0 || peer >= builder.options.pipeline) return;
  const Group group = GroupOf(builder.options, builder.place.rank, Axis::kPipeline);
  const std::int64_t elements = pass.tokens * builder.options.model.hidden;
  const char* name = direction < 0 ? "recv" : "send";
  Communicate(
      builder, name,
      {name, elements, elements, group, {group.ranks[std::min(stage, peer)], group.ranks[std::max(stage, peer)]}});
}

}  // namespace stepscope::synth
