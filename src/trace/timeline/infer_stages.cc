#include "trace/timeline/infer_stages.h"

#include <algorithm>
#include <set>

#include "base/core/statistics.h"
#include "trace/timeline/device_steps.h"

namespace stepscope::timeline {
namespace {

using catalog::Category;

// One graph among eager launches is a helper's, such as the sampler's.
constexpr int kFewestPieces = 3;
// A prefill among decode steps keeps the GPU busy at least this many times as long, and with other kernels.
constexpr Nanos kPrefillIsLongerBy = 3;
constexpr std::size_t kFewestUsualSteps = 3;

void FindReplays(Timeline& timeline) {
  if (std::ranges::count(timeline.call_kinds, model::CallKind::kGraphLaunch) == 0) return;
  const std::vector<bool> whole = WholeModelReplays(timeline);
  for (Step& step : timeline.steps) {
    int pieces = 0;
    Row latest = kNoRow;
    for (auto event = step.events.begin(); event != step.events.end() && step.replay != Replay::kWhole; ++event) {
      const Row call = timeline.trace->gpu[*event].call;
      if (!timeline.work[*event].in_graph || call == latest) continue;
      latest = call;
      if (whole[call] || ++pieces >= kFewestPieces) step.replay = whole[call] ? Replay::kWhole : Replay::kPieces;
    }
  }
}

class StageJudge {
 public:
  StageJudge(Timeline& timeline, const catalog::Catalog& catalog) : timeline_(timeline) {
    bool attends = false, serves = timeline.engine != nullptr, trains = false;
    for (Row row = 0; row < timeline.kernels.size(); ++row) {
      const Category category = timeline.kernels[row].category;
      serves |= category == Category::kKvCache || category == Category::kSampling;
      int& sign = signs_.emplace_back(0);
      if (!IsMatrixWork(category)) continue;
      catalog::Kernel kernel = catalog.Identify(timeline.FactsOf(row, 0));
      kernel.category = category;
      attends |= IsAttention(category);
      trains |= catalog.Plays(kernel, {"backward"});
      sign = catalog.Plays(kernel, {"prefill_attention"}) ? 1 : catalog.Plays(kernel, {"decode_attention"}) ? -1 : 0;
    }
    has_stages_ = attends && !trains;
    serves_ = serves;
  }

  void Judge() {
    if (!has_stages_) return;
    // Where the whole recording stands for a step, it may hold both.
    const bool both = std::ranges::count(signs_, 1) > 0 && std::ranges::count(signs_, -1) > 0;
    const bool replays = timeline_.steps.front().replay == Replay::kWhole;
    if (!timeline_.has_steps() && (both || replays)) return;
    for (Step& step : timeline_.steps) {
      if (step.load.stage == Stage::kOther && serves_) Set(step, StageByKernels(step));
    }
    PartBySize();
  }

 private:
  void Set(Step& step, Stage stage) {
    step.load.stage = stage;
    timeline_.stages_inferred |= stage != Stage::kOther;
  }

  Stage StageByKernels(const Step& step) const {
    // Engines capture the whole model for decode only, whose shapes repeat.
    if (step.replay == Replay::kWhole) return Stage::kDecode;
    Nanos balance = 0;
    for (const Row event : step.events) balance += signs_[timeline_.work[event].kernel] * timeline_.OwnTime(event);
    return balance > 0 ? Stage::kPrefill : balance < 0 ? Stage::kDecode : Stage::kOther;
  }

  std::set<Row> MatrixKernels(const Step& step) const {
    std::set<Row> kernels;
    for (const Row event : step.events) {
      if (IsMatrixWork(timeline_.KernelOf(event).category)) kernels.insert(timeline_.work[event].kernel);
    }
    return kernels;
  }

  // Without copies, which in a first step may be the loading of the model.
  Nanos WorkOf(const Step& step) const {
    Nanos work = step.busy;
    for (const Row event : step.events) work -= timeline_.KernelOf(event).is_transfer ? timeline_.OwnTime(event) : 0;
    return work;
  }

  // An engine decodes far more often than it prefills. A step that is only slow runs the usual kernels.
  void PartBySize() {
    std::vector<Step*> open;
    for (Step& step : timeline_.steps) {
      if (step.load.stage == Stage::kOther || step.load.stage == Stage::kDecode) open.push_back(&step);
    }
    if (open.size() <= kFewestUsualSteps) return;
    std::ranges::stable_sort(open, {}, &Step::busy);
    const Step& usual = *open[(open.size() - 1) / 2];
    const std::set<Row> usual_kernels = MatrixKernels(usual);
    const Nanos usual_work = WorkOf(usual);
    bool parted = false;
    for (Step* step : open) {
      if (step->load.stage != Stage::kOther) continue;
      // Among replayed steps, an eager one needs no other kernels to stand apart.
      const bool other_work = step->replay != usual.replay || MatrixKernels(*step) != usual_kernels;
      if (!other_work || WorkOf(*step) < kPrefillIsLongerBy * usual_work) continue;
      Set(*step, Stage::kPrefill);
      parted = true;
    }
    for (Step* step : open) {
      if (parted && step->load.stage == Stage::kOther && step->replay == usual.replay) Set(*step, Stage::kDecode);
    }
  }

  Timeline& timeline_;
  std::vector<int> signs_;  // For each kernel: 1 if it serves only prefill, -1 if only decode.
  bool has_stages_ = false;
  bool serves_ = false;  // It generates tokens, unlike an encoder or a diffusion model.
};

}  // namespace

void InferStages(Timeline& timeline, const catalog::Catalog& catalog, std::optional<Stage> hint) {
  FindReplays(timeline);
  if (timeline.step_source == StepSource::kMarkers) return;
  const auto unknown = [](const Step& step) { return step.load.stage == Stage::kOther; };
  for (Step& step : timeline.steps) {
    if (unknown(step)) step.load.stage = hint.value_or(Stage::kOther);
  }
  if (std::ranges::any_of(timeline.steps, unknown)) StageJudge(timeline, catalog).Judge();
}

}  // namespace stepscope::timeline
