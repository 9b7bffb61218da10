#include "trace/synth/steps.h"

#include <fmt/format.h>

#include <algorithm>

#include "trace/synth/dialect.h"
#include "trace/synth/forward.h"
#include "trace/synth/kernels.h"

namespace stepscope::synth {
namespace {

constexpr int kPromptTokens = 512;
constexpr int kBeamWidth = 4;  // FlashRec decodes this many tokens for each request.
constexpr Nanos kScheduleTime = 120'000, kResultTime = 90'000;

bool HasPrompts(const Step& step) { return step.stage == Stage::kPrefill || step.stage == Stage::kMixed; }
int PromptsOf(const Step& step) { return step.stage == Stage::kPrefill ? step.batch : step.stage == Stage::kMixed; }

class StepWriter {
 public:
  explicit StepWriter(ProgramBuilder& builder) : b_(builder) {}

  void WriteStep() {
    Wait(dialect_.schedule, kScheduleTime);
    if (flashrec_ && prompts_ > 0) {
      const auto range = b_.Range(
          fmt::format("flashrec.batch.wait ms={} jobs={}", options_.flashrec.batch_wait / 1'000'000, prompts_));
      b_.Work(options_.flashrec.batch_wait);
    }
    {
      const auto frame = b_.Frames({dialect_.Frame(dialect_.step)});
      const bool searches = flashrec_ && prompts_ == 0;
      const auto range = b_.Range(searches ? fmt::format("flashrec.decode_step reqs={} groups=1", step_.batch) : "");
      Prepare();
      b_.AddHostStalls();
      // vLLM drafts for the next step after it has sampled this one. SGLang drafts only the first token then.
      const int drafts_after = options_.engine == Engine::kVllm     ? step_.draft_tokens
                               : options_.engine == Engine::kSglang ? std::min(1, step_.draft_tokens)
                                                                    : 0;
      Draft(step_.draft_tokens - drafts_after);
      Forward(MainPass(), Marker());
      BlockingSyncs();
      {
        const auto again = b_.Range(options_.engine == Engine::kTrtllm && options_.run_ahead ? Marker() : "");
        flashrec_ ? Expand() : Sample();
      }
      Draft(drafts_after);
    }
    Collect();
  }

  void WriteCapture(const Capture& capture) {
    const auto range = b_.Range(fmt::format("capture_{}_{}", capture.size, capture.mode));
    const auto frame = b_.Frames({"torch/cuda/graphs.py(241): capture"});
    b_.Call(RuntimeCall(options_, "StreamBeginCapture"));
    Graph(MainPass(), ProgramBuilder::Mode::kCapture);
    b_.Call(RuntimeCall(options_, "StreamEndCapture"));
  }

 private:
  Pass MainPass() const {
    const std::int64_t prompt_length = prompts_ > 0 ? prompt_tokens_ / prompts_ : 0;
    const std::int64_t decoding = tokens_ - prompt_tokens_;
    return {.tokens = tokens_,
            .logit_rows = prompts_ + decoding,
            .kv_tokens = prompt_tokens_ + std::int64_t{step_.batch - prompts_} * step_.context,
            .attended_pairs = prompt_tokens_ * (prompt_length + 1) / 2 + decoding * step_.context,
            .prefill = prompts_ > 0};
  }

  std::string Marker() const {
    const int decoding = step_.batch - prompts_;
    switch (options_.engine) {
      case Engine::kSglang:
        if (step_.stage == Stage::kPrefill) return fmt::format("step[EXTEND bs={} toks={}]", step_.batch, tokens_);
        return fmt::format("step[{} bs={}]", prompts_ > 0 ? "MIXED" : speculative_ ? "VERIFY" : "DECODE", step_.batch);
      case Engine::kVllm:
        return fmt::format("execute_context_{}({})_generation_{}({})", prompts_, prompt_tokens_, decoding,
                           tokens_ - prompt_tokens_);
      case Engine::kTrtllm:
        if (prompts_ > 0) return fmt::format("step[EXTEND bs={} toks={}]", step_.batch, prompt_tokens_);
        return fmt::format("step[DECODE bs={}]", step_.batch);
      case Engine::kFlashrec:
        return fmt::format("flashrec.{} reqs={}", prompts_ > 0 ? "prefill" : "decode_fwd", step_.batch);
      default:
        return {};
    }
  }

  void Wait(std::string_view frame, Nanos duration) {
    const auto scope = b_.Frames({dialect_.Frame(frame)});
    b_.Work(duration);
  }

  void Prepare() {
    if (!options_.sampling) return;
    const auto frame = b_.Frames({dialect_.Frame(dialect_.prepare)});
    const Tensor ids{{tokens_}, "long int"};
    b_.side_stream = options_.schedule_stream;
    b_.Run("aten::copy_", {ids, ids}, MakeCopy(options_, true, 8 * tokens_));
    b_.Run("aten::add", {ids, {{}, "Scalar"}}, MakeKernel(options_, KernelKind::kPositions, 16 * tokens_));
    b_.side_stream = false;
    if (options_.schedule_stream) b_.Append(Action::kJoin);
  }

  void Graph(const Pass& pass, ProgramBuilder::Mode mode) {
    b_.mode = mode;
    BuildForward(b_, pass);
    if (flashrec_ && options_.flashrec.expand_in_graph) ExpandKernels();
    b_.mode = ProgramBuilder::Mode::kEager;
  }

  void Forward(const Pass& pass, const std::string& marker) {
    const bool replayed = options_.graph && !pass.prefill && !pass.draft;
    // A replay skips SGLang's frame for the stage; the others enter theirs either way.
    const bool skips_stage = replayed && options_.engine == Engine::kSglang;
    const auto range = b_.Range(marker);
    const auto frames =
        b_.Frames({dialect_.Frame(dialect_.runner),
                   skips_stage ? "" : dialect_.Frame(pass.prefill ? dialect_.prefill : dialect_.decode)});
    b_.in_forward = true;
    BuildPipelineTransfer(b_, pass, -1);
    if (replayed) {
      const auto replay = b_.Frames({dialect_.Frame(dialect_.replay), "torch/cuda/graphs.py(139): replay"});
      b_.Append(Action::kReplay);
      Graph(pass, ProgramBuilder::Mode::kReplay);
    } else {
      BuildForward(b_, pass);
    }
    BuildPipelineTransfer(b_, pass, +1);
    b_.in_forward = false;
  }

  void Draft(int passes) {
    if (!speculative_ || !last_stage_ || passes == 0) return;
    const std::int64_t cached = std::int64_t{step_.batch} * step_.context;
    const auto frame = b_.Frames({dialect_.Frame(dialect_.draft)});
    const Pass pass{step_.batch, step_.batch, cached, cached, false, true};
    for (int i = 0; i < passes; ++i) {
      if (options_.engine == Engine::kSglang) {
        Forward(pass, fmt::format("step[DRAFT bs={}]", step_.batch));
        continue;
      }
      b_.in_forward = true;
      BuildForward(b_, pass);
      b_.in_forward = false;
    }
  }

  void BlockingSyncs() {
    for (const BlockingSync& sync : options_.blocking_syncs) {
      if (!Selects(sync.rank, b_.place.rank) || !Selects(sync.step, b_.step)) continue;
      const auto caller = b_.Frames({"sample_app/hooks.py(87): check_for_nan"});
      {
        const auto method = b_.Frames({"<built-in method item of Tensor object at 0x7fdc681f0eb0>"});
        const auto item = b_.Operator("aten::item", {{{}, "float"}});
        const auto inner = b_.Operator("aten::_local_scalar_dense", {{{}, "float"}});
        b_.Launch(MakeCopy(options_, false, 4));
        b_.Append(Action::kDrain);
      }
      b_.Work(sync.then);
    }
  }

  Tensor Logits() const { return {{MainPass().logit_rows, options_.model.vocabulary}, "float"}; }
  Kernel OverLogits(KernelKind kind) const {
    return MakeKernel(options_, kind, 8 * MainPass().logit_rows * options_.model.vocabulary);
  }

  void Sample() {
    if (!options_.sampling || !last_stage_) return;
    const auto frame = b_.Frames({dialect_.Frame(dialect_.sample)});
    const auto module = b_.Module("Sampler", "sampler", dialect_.LayerFrame("sampler.py(83): forward"));
    b_.Run("aten::_softmax", {Logits()}, OverLogits(KernelKind::kSoftmax));
    b_.Run(dialect_.Operator("top_k_top_p_sampling_from_probs"), {Logits()}, OverLogits(KernelKind::kSample));
    const Tensor ids{{step_.batch}, "int"};
    b_.Run("aten::copy_", {ids, ids}, MakeCopy(options_, false, 4 * step_.batch));
  }

  void ExpandKernels() {
    const auto frame = b_.Frames({dialect_.Frame("search/expand.py(64): expand_beams")});
    b_.Run("aten::_log_softmax", {Logits()}, OverLogits(KernelKind::kSoftmax));
    b_.Run("aten::topk", {Logits()}, OverLogits(KernelKind::kTopK));
    b_.Run("aten::index_select", {{{tokens_}, "long int"}}, MakeKernel(options_, KernelKind::kGather, 16 * tokens_));
  }

  void Expand() {
    if (prompts_ > 0) return;
    if (options_.graph && options_.flashrec.expand_in_graph) {
      Wait("scheduler/scheduler.py(1402): _apply_fused", options_.flashrec.expand);
      return;
    }
    const auto frame = b_.Frames({dialect_.Frame("scheduler/scheduler.py(1219): _expand_decode")});
    const auto range = b_.Range(fmt::format("flashrec.expand reqs={}", step_.batch));
    b_.Work(options_.flashrec.expand);
    ExpandKernels();
  }

  void Collect() {
    const std::size_t next = b_.step + 1;
    const bool ends_search = next == options_.steps.size() || HasPrompts(options_.steps[next]);
    const auto frame = b_.Frames({dialect_.Frame(dialect_.result)});
    b_.Append(options_.run_ahead ? Action::kAwaitEarlier : Action::kDrain);
    b_.Work(kResultTime);
    if (flashrec_ && prompts_ == 0 && ends_search) {
      const auto range = b_.Range(fmt::format("flashrec.finalize reqs={}", step_.batch));
      b_.Work(options_.flashrec.finalize);
    }
  }

  ProgramBuilder& b_;
  const Options& options_ = b_.options;
  const Dialect& dialect_ = DialectOf(options_.engine);
  const Step& step_ = options_.steps[b_.step];
  const bool flashrec_ = options_.engine == Engine::kFlashrec;
  const bool speculative_ = step_.stage == Stage::kSpeculative;
  const bool last_stage_ = b_.place.pipeline + 1 == options_.pipeline;
  const int prompts_ = PromptsOf(step_);
  const std::int64_t tokens_ = TokensOf(options_, step_);
  const std::int64_t prompt_tokens_ = prompts_ > 0 ? tokens_ - (step_.batch - prompts_) : 0;
};

}  // namespace

int TokensOf(const Options& options, const Step& step) {
  if (step.tokens > 0) return step.tokens;
  if (HasPrompts(step)) return step.batch + PromptsOf(step) * (kPromptTokens - 1);
  if (step.stage == Stage::kSpeculative) return step.batch * (step.draft_tokens + 1);
  return step.batch * (options.engine == Engine::kFlashrec ? kBeamWidth : 1);
}

Program BuildStep(const Options& options, int rank, int step, bool named) {
  ProgramBuilder builder(options, rank, step, named);
  StepWriter(builder).WriteStep();
  return builder.Finish();
}

std::vector<Capture> CapturesOf(const Options& options) {
  std::vector<Capture> captures;
  for (int index = 0; options.graph && index < static_cast<int>(options.steps.size()); ++index) {
    const Step& step = options.steps[index];
    if (HasPrompts(step)) continue;
    const Capture capture = options.engine == Engine::kVllm
                                ? Capture{TokensOf(options, step), "FULL", index}
                                : Capture{step.batch, step.stage == Stage::kDecode ? "DECODE" : "TARGET_VERIFY", index};
    const auto same = [&](const Capture& other) { return other.size == capture.size && other.mode == capture.mode; };
    if (std::none_of(captures.begin(), captures.end(), same)) captures.push_back(capture);
  }
  return captures;
}

Program BuildCapture(const Options& options, int rank, const Capture& capture) {
  ProgramBuilder builder(options, rank, capture.step, true);
  StepWriter(builder).WriteCapture(capture);
  return builder.Finish();
}

}  // namespace stepscope::synth
