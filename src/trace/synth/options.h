// Describes a synthetic run. The default is SGLang serving a model shaped like Qwen3-8B on one H100, with one eager
// prefill, four decode steps in a replayed graph, and no faults. Layers, steps and ranks count from 0.
//
//   synth::Options options{.layers = synth::Layers(8), .tensor = 2, .stragglers = {{.rank = 1, .factor = 1.2}}};
//   synth::WriteRun(options, folder);
//
// An eager step takes about 33 kB of JSON per layer and a replayed one 9 kB, so most tests should ask for a few layers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/units.h"

namespace stepscope::synth {

enum class Engine { kSglang, kVllm, kTrtllm, kTokenspeed, kFlashrec };
constexpr auto NamesOf(Engine) {
  using enum Engine;
  return std::to_array<Named<Engine>>({{kSglang, "sglang"},
                                       {kVllm, "vllm"},
                                       {kTrtllm, "trtllm"},
                                       {kTokenspeed, "tokenspeed"},
                                       {kFlashrec, "flashrec"}});
}
enum class Vendor { kNvidia, kRocm };  // An H100 or an MI300X, each with its own runtime calls and kernel names.

enum class LayerKind {
  kDense,            // Attention, then an MLP.
  kMoe,              // Attention, then routed experts and a shared one.
  kLinearAttention,  // A gated delta net, then an MLP.
};

// Returns `count` layers that repeat `pattern`.
std::vector<LayerKind> Layers(int count, const std::vector<LayerKind>& pattern = {LayerKind::kDense});

// All weights are BF16. A GEMM runs at 50 to 85% of the device's roofline, but none takes under 2 us.
struct Model {
  int hidden = 4096, heads = 32, kv_heads = 8, head_size = 128, intermediate = 12288, vocabulary = 151936;
  int experts = 64, experts_per_token = 8, expert_intermediate = 768;
};

enum class Stage {
  kPrefill,
  kDecode,
  kMixed,        // One request prefills and the others decode.
  kSpeculative,  // A one-layer draft model runs eagerly, and one pass of the main model verifies.
};

struct Step {
  Stage stage = Stage::kDecode;
  int batch = 32;      // Requests.
  int tokens = 0;      // 0 means 512 for each prompt and 1 for each decoding request.
  int context = 1024;  // Cached tokens of each decoding request.
  int draft_tokens = 3;
};

// Returns `prefills` steps of 4 prompts, followed by `decodes` steps of `batch` requests.
std::vector<Step> Steps(int prefills, int decodes, int batch = 32);

// In the faults below, this stands for every rank or every step.
inline constexpr int kEvery = -1;

// All of a rank's kernels but its collectives take `factor` times as long.
struct Straggler {
  int rank = 0;
  double factor = 1.2;
};

// The host spends `duration` in a Python function. On one rank this makes a straggler, and on all ranks it leaves the
// GPUs idle. With `run_ahead`, the GPU waits only for the part that exceeds its queued work.
struct HostStall {
  std::string function = "sample_app/hooks.py(42): build_grammar_mask";
  Nanos duration = 2'000'000;
  int rank = kEvery;
  int step = kEvery;
  int layer = -1;  // It happens inside this layer of an eager pass. With -1, it happens just before the pass.
};

// After the forward, a function reads a value with item(), which drains the stream, and then works for `then`.
struct BlockingSync {
  Nanos then = 200'000;
  int rank = kEvery;
  int step = kEvery;
};

// The rank's timestamps are late by `offset`, and gain `drift_ppm` millionths of the time since recording began.
struct Clock {
  int rank = 0;
  Nanos offset = 0;
  double drift_ppm = 0;
};

// All kernels of that layer or step, except collectives, take `factor` times as long.
struct Slow {
  int index = 0;
  double factor = 1.5;
};

// The trace has these launches of a step but lacks their kernels, although the kernels ran.
struct MissingKernels {
  int step = 0;
  int first_launch = 0;  // A graph is one launch.
  int launches = 1 << 30;
  int rank = kEvery;
};

// Slows each kernel whose name, operator or innermost module class contains `match`. The linear modules are
// QKVParallelLinear, RowParallelLinear (output and down projections) and MergedColumnParallelLinear (gate and up).
struct Regression {
  std::string match = "MergedColumnParallelLinear";
  double factor = 1.3;
  std::string new_name;  // If set, the kernel gets this name under the same module and operator.
};

// The host time that FlashRec's ranges take in addition to their launches. A batch.wait precedes each prefill, and a
// finalize follows the last of a series of decode steps.
struct FlashRec {
  Nanos batch_wait = 200'000, expand = 20'000, finalize = 150'000;
  // The kernels that expand beams are nodes of the decode graph, and there is then no flashrec.expand range.
  bool expand_in_graph = true;
};

struct Options {
  std::uint64_t seed = 1;
  Engine engine = Engine::kSglang;
  Vendor vendor = Vendor::kNvidia;

  // These choose what is recorded. None of them changes a time.
  bool markers = true;         // TokenSpeed never has any.
  bool trtllm_marker = false;  // TensorRT-LLM also needs this, since builds without /start_profile have no markers.
  bool stacks = true;          // TensorRT-LLM never has any.
  bool shapes = true;
  bool one_line = false;  // The JSON has no line breaks, unlike Kineto's own.

  // These describe the work.
  Model model;
  std::vector<LayerKind> layers = Layers(36);
  std::vector<Step> steps = Steps(1, 4);
  bool graph = true;               // Decode and verify passes are replayed as graphs. Otherwise everything is eager.
  bool piecewise = false;          // A replayed pass is a series of graphs with eager attention kernels between them.
  bool early_launch = false;       // A kernel starts while the one before it runs, and waits for it.
  bool schedule_stream = false;    // A step's inputs are prepared on a second stream, while the step before still runs.
  bool side_stream = false;        // A second stream runs the shared expert, or a KV offload hidden behind the MLP.
  bool split_qk_norm_rope = true;  // Q norm, K norm, RoPE and KV write are four kernels instead of one.
  bool split_add_norm = false;     // The residual add and the norm are two kernels instead of one.
  bool sampling = true;            // Inputs are copied before each pass and sampled after it, outside the marker.
  bool run_ahead = true;           // After launching a step, the host waits for the previous one instead of this one.
  Nanos host_per_launch = 8'000;   // Python time before each eager launch; the call itself adds 4 us.
  double noise = 0.01;             // Each step, and each kernel in it, varies by up to this share.
  FlashRec flashrec;

  // There are tensor * data * pipeline ranks, numbered (d * pipeline + p) * tensor + t, with 8 to a host.
  int tensor = 1, data = 1, pipeline = 1;
  int expert = 1;                  // This many ranks of a pipeline stage exchange tokens in MoE layers.
  bool custom_all_reduce = false;  // The engine's own kernel, which has no args, replaces NCCL's.

  // These plant faults.
  std::vector<Straggler> stragglers;
  std::vector<HostStall> host_stalls;
  std::vector<BlockingSync> blocking_syncs;
  std::vector<Clock> clocks;
  std::vector<Slow> slow_layers;
  std::vector<Slow> slow_steps;
  std::vector<MissingKernels> missing_kernels;
  std::vector<Regression> regressions;

  // These choose the files that WriteRun writes beside the traces.
  bool server_args = true;
  bool capture_traces = false;
  bool model_config = false;  // It goes in the folder that server_args.json names.

  int ranks() const { return tensor * data * pipeline; }
};

}  // namespace stepscope::synth
