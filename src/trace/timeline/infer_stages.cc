#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "trace/timeline/phases.h"

// Infers the stage of each step whose markers or frames do not give it. The evidence is tried in this order:
// - The caller's hint, which comes from the file's name.
// - A replay of the whole model is decode, because engines capture whole graphs only for decode, whose shapes repeat.
// - Some attention kernels serve only prefill or only decode. The kind with more time in the step decides.
// - An engine decodes far more often than it prefills, so the median step is taken to be decode. A much longer step
//   that also runs differently is prefill. A decode step that is merely slow runs the same kernels.
//
// Traces of training, and traces without attention, get no stages.
namespace stepscope::timeline {
namespace {

using catalog::Category;

// A step counts as piecewise with this many replays. A single graph among eager launches is a helper, such as the
// sampler.
constexpr int kMinPieces = 3;
// A prefill among decode steps keeps the GPU busy at least this many times as long as the median step.
constexpr Nanos kMinPrefillToDecode = 3;
constexpr std::size_t kMinStepsToCompare = 4;

std::int64_t StepsWithoutStage(const Timeline& timeline) {
  return std::ranges::count(timeline.steps, Stage::kOther, [](const Step& step) { return step.load.stage; });
}

// Records a rule if it gave any step a stage. `unknown` is the number of steps that had none before it was applied.
void RecordStageRule(Timeline& timeline, std::int64_t unknown, std::string reason) {
  if (const std::int64_t decided = unknown - StepsWithoutStage(timeline); decided > 0)
    timeline.decisions.push_back({"stages", "", "known for " + FormatCount(decided, "step"), std::move(reason)});
}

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
      if (whole[call] || ++pieces >= kMinPieces) step.replay = whole[call] ? Replay::kWhole : Replay::kPieces;
    }
  }
}

std::set<Row> MatrixKernels(const Timeline& timeline, const Step& step) {
  std::set<Row> kernels;
  for (const Row event : step.events) {
    if (IsMatrixWork(timeline.KernelOf(event).category)) kernels.insert(timeline.work[event].kernel);
  }
  return kernels;
}

// Copies are excluded because those in a first step may be loading the model.
Nanos BusyWithoutCopies(const Timeline& timeline, const Step& step) {
  Nanos busy = step.busy;
  for (const Row event : step.events) busy -= timeline.KernelOf(event).is_transfer ? timeline.OwnTime(event) : 0;
  return busy;
}

void InferFromDuration(Timeline& timeline) {
  std::vector<Step*> steps;
  for (Step& step : timeline.steps) {
    if (step.load.stage == Stage::kOther || step.load.stage == Stage::kDecode) steps.push_back(&step);
  }
  if (steps.size() < kMinStepsToCompare) return;
  std::ranges::stable_sort(steps, {}, &Step::busy);
  const Step& median = *steps[(steps.size() - 1) / 2];
  const std::set<Row> median_kernels = MatrixKernels(timeline, median);
  const Nanos min_prefill = kMinPrefillToDecode * BusyWithoutCopies(timeline, median);
  bool found_prefill = false;
  for (Step* step : steps) {
    if (step->load.stage != Stage::kOther) continue;
    const bool differs = step->replay != median.replay || MatrixKernels(timeline, *step) != median_kernels;
    if (!differs || BusyWithoutCopies(timeline, *step) < min_prefill) continue;
    step->load.stage = Stage::kPrefill;
    found_prefill = true;
  }
  for (Step* step : steps) {
    if (found_prefill && step->load.stage == Stage::kOther && step->replay == median.replay)
      step->load.stage = Stage::kDecode;
  }
}

// Returns why any steps that remain have no stage.
const char* InferFromKernels(Timeline& timeline, const catalog::Catalog& catalog) {
  // An encoder or a diffusion model has attention too, but generates no tokens.
  bool attends = false, generates = timeline.engine != nullptr, trains = false;
  std::vector<int> votes(timeline.kernels.size());  // 1 for a prefill-only kernel, and -1 for a decode-only one.
  for (Row row = 0; row < timeline.kernels.size(); ++row) {
    const Category category = timeline.kernels[row].category;
    generates |= category == Category::kKvCache || category == Category::kSampling;
    if (!IsMatrixWork(category)) continue;
    catalog::Kernel kernel = catalog.Identify(timeline.FactsOf(row, 0));
    kernel.category = category;
    attends |= IsAttention(category);
    trains |= catalog.HasTag(kernel, {"backward"});
    votes[row] = catalog.HasTag(kernel, {"prefill_attention"})  ? 1
                 : catalog.HasTag(kernel, {"decode_attention"}) ? -1
                                                                : 0;
  }
  if (!attends) return "No kernel is known to be attention.";
  if (trains) return "The trace has backward kernels, so it is of training.";
  // If the whole recording stands for one step, it may hold both stages.
  const bool both = std::ranges::count(votes, 1) > 0 && std::ranges::count(votes, -1) > 0;
  if (!timeline.has_steps() && (both || timeline.steps.front().replay == Replay::kWhole))
    return "No steps were found, and the recording may hold both stages.";
  std::int64_t unknown = StepsWithoutStage(timeline);
  for (Step& step : timeline.steps) {
    if (step.load.stage != Stage::kOther || !generates) continue;
    Nanos balance = 0;
    for (const Row event : step.events) balance += votes[timeline.work[event].kernel] * timeline.OwnTime(event);
    if (balance > 0) step.load.stage = Stage::kPrefill;
    if (balance < 0 || step.replay == Replay::kWhole) step.load.stage = Stage::kDecode;
  }
  RecordStageRule(
      timeline, unknown,
      "A replay of the whole model is decode. Otherwise an attention kernel that serves only one stage decides.");
  unknown = StepsWithoutStage(timeline);
  InferFromDuration(timeline);
  RecordStageRule(timeline, unknown,
                  fmt::format("A step that is busy {} times as long as the median step and runs other kernels is "
                              "prefill. Steps like the median one are then decode.",
                              kMinPrefillToDecode));
  return "No replay or attention kernel shows the stage, and no step is much longer than the median one.";
}

}  // namespace

void InferStages(Timeline& timeline, const catalog::Catalog& catalog, std::optional<Stage> hint) {
  FindReplays(timeline);
  RecordStageRule(timeline, std::ssize(timeline.steps), "The steps' markers or Python frames name their stages.");
  if (timeline.step_source == StepSource::kMarkers) return;
  std::int64_t unknown = StepsWithoutStage(timeline);
  for (Step& step : timeline.steps) {
    if (step.load.stage == Stage::kOther) step.load.stage = hint.value_or(Stage::kOther);
  }
  RecordStageRule(timeline, unknown, "The file's name or the export's metadata gives the stage.");
  unknown = StepsWithoutStage(timeline);
  if (unknown == 0) return;
  const char* obstacle = InferFromKernels(timeline, catalog);
  const std::int64_t left = StepsWithoutStage(timeline);
  timeline.stages_inferred = left < unknown;
  if (left > 0) timeline.decisions.push_back({"stages", "", "not known for " + FormatCount(left, "step"), obstacle});
}

}  // namespace stepscope::timeline
