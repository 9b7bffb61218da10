#include "trace/synth/dialect.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/core/json.h"
#include "trace/synth/program.h"
#include "trace/synth/topology.h"

namespace stepscope::synth {
namespace {

// The order is that of the enum Engine.
constexpr std::array<Dialect, 5> kDialects{{
    {.id = "sglang",
     .root = "sglang/srt/",
     .loop = "managers/scheduler.py(1412): event_loop_overlap",
     .serial_loop = "managers/scheduler.py(1384): event_loop_normal",
     .schedule = "managers/scheduler.py(2304): get_next_batch_to_run",
     .step = "managers/scheduler.py(2895): run_batch",
     .prepare = "model_executor/forward_batch_info.py(436): init_new",
     .runner = "model_executor/model_runner.py(3123): forward",
     .prefill = "model_executor/model_runner.py(3003): forward_extend",
     .decode = "model_executor/model_runner.py(2961): forward_decode",
     .replay = "model_executor/decode_cuda_graph_runner.py(1105): execute",
     .draft = "speculative/eagle_worker_v2.py(312): draft",
     .sample = "model_executor/model_runner.py(3310): sample",
     .result = "managers/scheduler.py(3074): process_batch_result",
     .models = "models/",
     .layers = "layers/",
     .attention_class = "RadixAttention",
     .attention_backend = "layers/attention/flashinfer_backend.py",
     .linear_wrapper = "layers/quantization/unquant.py(136): apply",
     .distributed = "distributed/parallel_state.py",
     .operators = "sgl_kernel"},
    {.id = "vllm",
     .root = "vllm/",
     .loop = "v1/executor/multiproc_executor.py(806): worker_busy_loop",
     .serial_loop = "v1/executor/multiproc_executor.py(806): worker_busy_loop",
     .schedule = "distributed/device_communicators/shm_broadcast.py(611): dequeue",
     .step = "v1/worker/gpu_worker.py(552): execute_model",
     .prepare = "v1/worker/gpu_model_runner.py(1270): _prepare_inputs",
     .runner = "v1/worker/gpu_model_runner.py(2907): execute_model",
     .prefill = "v1/worker/gpu_model_runner.py(2726): _model_forward",
     .decode = "v1/worker/gpu_model_runner.py(2726): _model_forward",
     .replay = "compilation/cuda_graph.py(205): __call__",
     .draft = "v1/worker/gpu_model_runner.py(3361): propose_draft_token_ids",
     .sample = "v1/worker/gpu_model_runner.py(3175): sample_tokens",
     .result = "v1/worker/gpu_model_runner.py(2590): _bookkeeping_sync",
     .models = "model_executor/models/",
     .layers = "model_executor/layers/",
     .attention_class = "Attention",
     .attention_backend = "v1/attention/backends/flashinfer.py",
     .linear_wrapper = "model_executor/layers/utils.py(99): default_unquantized_gemm",
     .distributed = "distributed/parallel_state.py",
     .operators = "_C"},
    {.id = "trtllm", .root = "tensorrt_llm/_torch/", .attention_class = "Attention", .operators = "trtllm"},
    {.id = "tokenspeed",
     .root = "tokenspeed/runtime/",
     .loop = "engine/event_loop.py(905): event_loop_overlap",
     .serial_loop = "engine/event_loop.py(840): event_loop",
     .schedule = "engine/request_handler.py(131): recv_reqs",
     .step = "execution/model_executor.py(812): execute_forward_op",
     .prepare = "execution/input_buffer.py(118): fill_input_buffers",
     .runner = "execution/model_executor.py(455): _forward_step",
     .replay = "execution/cuda_graph_wrapper.py(610): __call__",
     .draft = "execution/drafter/eagle.py(288): draft",
     .sample = "sampling/backends/flashinfer.py(204): sample",
     .result = "engine/event_loop.py(702): _commit_forward_results",
     .models = "models/",
     .layers = "layers/",
     .attention_class = "PagedAttention",
     .attention_backend = "layers/attention/backends/mha.py",
     .linear_wrapper = "layers/dense/unquant.py(61): apply",
     .distributed = "distributed/comm_ops.py",
     .operators = "tokenspeed_kernel"},
    {.id = "flashrec",
     .root = "flashrec/",
     .loop = "scheduler/scheduler.py(301): run",
     .serial_loop = "scheduler/scheduler.py(301): run",
     .prepare = "engine/engine.py(140): prepare_inputs",
     .prefill = "scheduler/scheduler.py(612): _prefill_batch",
     .decode = "scheduler/scheduler.py(1093): _forward_decode",
     .replay = "engine/graph.py(233): replay",
     .models = "models/",
     .layers = "layers/",
     .attention_class = "Attention",
     .attention_backend = "attention/flashinfer.py",
     .linear_wrapper = "layers/linear.py(31): apply",
     .distributed = "distributed.py",
     .operators = "flashrec"},
}};

}  // namespace

const Dialect& DialectOf(Engine engine) { return kDialects.at(static_cast<std::size_t>(engine)); }

std::string Dialect::Frame(std::string_view frame) const {
  return frame.empty() ? "" : fmt::format("{}{}", root, frame);
}
std::string Dialect::ModelFrame(std::string_view frame) const { return fmt::format("{}{}{}", root, models, frame); }
std::string Dialect::LayerFrame(std::string_view frame) const { return fmt::format("{}{}{}", root, layers, frame); }
std::string Dialect::Operator(std::string_view name) const { return fmt::format("{}::{}", operators, name); }

std::string RuntimeCall(const Options& options, std::string_view call) {
  return fmt::format("{}{}", options.vendor == Vendor::kRocm ? "hip" : "cuda", call);
}

std::string TraceFileName(const Options& options, int rank) {
  const RankCoordinates place = CoordinatesOf(options, rank);
  // Runs with different seeds have different ids, as two real runs would.
  const std::uint64_t second = 1'775'000'000 + options.seed % 10'000 * 600;
  const auto part = [](std::string_view tag, int size, int index) {
    return size > 1 ? fmt::format("{}{}", tag, index) : std::string();
  };
  switch (options.engine) {
    case Engine::kSglang:
      return fmt::format("{}.4851577-TP-{}{}{}{}.trace.json.gz", second, place.tensor,
                         part("-DP-", options.data, place.data), part("-PP-", options.pipeline, place.pipeline),
                         part("-EP-", options.expert, place.expert));
    case Engine::kVllm: {
      const bool moe = std::count(options.layers.begin(), options.layers.end(), LayerKind::kMoe) > 0;
      const std::string groups =
          moe ? fmt::format("dp{}_pp{}_tp{}_pcp0_dcp0_ep{}_", place.data, place.pipeline, place.tensor, place.expert)
              : "";
      // Each worker puts its own time stamp in its file's name.
      return fmt::format("{}rank{}.{}{:09}.pt.trace.json.gz", groups, rank, second, Mix(rank) % 1'000'000'000);
    }
    case Engine::kTrtllm:
      return fmt::format("trtllm-trace-{}-{:08x}-rank-{}.json", second, Mix(options.seed) >> 32, rank);
    case Engine::kTokenspeed:
      return fmt::format("20260401-{:02}{:02}00-{}TP{}.trace.json.gz", options.seed / 60 % 24, options.seed % 60,
                         options.data > 1 ? fmt::format("DP{}-", place.data) : "",
                         place.pipeline * options.tensor + place.tensor);
    default:
      return fmt::format("{}.4851577.trace.json.gz", second);
  }
}

std::string ServerArgs(const Options& options) {
  // The file uses SGLang's names for the settings, whichever engine is imitated.
  return fmt::format(R"({{
  "stepscope_synthetic": 1,
  "model_path": "{}",
  "dtype": "bfloat16",
  "tp_size": {},
  "dp_size": {},
  "pp_size": {},
  "ep_size": {},
  "disable_cuda_graph": {},
  "disable_overlap_schedule": {},
  "disable_custom_all_reduce": {}
}}
)",
                     kModelName, options.tensor, options.data, options.pipeline, options.expert, !options.graph,
                     !options.run_ahead, !options.custom_all_reduce);
}

std::string ModelConfig(const Options& options) {
  const Model& model = options.model;
  Json types = Json::array(), dense = Json::array();
  for (const LayerKind kind : options.layers) {
    if (kind != LayerKind::kMoe) dense.push_back(types.size());
    types.push_back(kind == LayerKind::kLinearAttention ? "linear_attention" : "full_attention");
  }
  return DumpJson({{"stepscope_synthetic", 1},
                   {"model_type", "qwen3_moe"},
                   {"dtype", "bfloat16"},
                   {"num_hidden_layers", types.size()},
                   {"layer_types", types},
                   {"mlp_only_layers", dense},
                   {"hidden_size", model.hidden},
                   {"vocab_size", model.vocabulary},
                   {"num_attention_heads", model.heads},
                   {"num_key_value_heads", model.kv_heads},
                   {"head_dim", model.head_size},
                   {"linear_num_key_heads", model.heads / 2},
                   {"linear_num_value_heads", model.heads},
                   {"linear_key_head_dim", model.head_size},
                   {"linear_value_head_dim", model.head_size},
                   {"intermediate_size", model.intermediate},
                   {"num_experts", model.experts},
                   {"num_experts_per_tok", model.experts_per_token},
                   {"moe_intermediate_size", model.expert_intermediate},
                   {"shared_expert_intermediate_size", 4 * model.expert_intermediate}}) +
         '\n';
}

}  // namespace stepscope::synth
