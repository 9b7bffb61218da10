#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "knowledge/engines/trace_traits.h"
#include "trace/timeline/phases.h"

// Recognises the engine from the strongest evidence that the trace has. In order, that is: the engine's own step
// markers, Python frames, operators, markers that several engines share, the caller's hint, the rank labels of a merged
// file, and kernel names. Engines call each other's kernel libraries, so the patterns leave those libraries out, and a
// few frames of an engine's package do not count.
namespace stepscope::timeline {
namespace {

// An engine runs at least this many functions of its package, or this share of a small trace's functions.
constexpr std::ptrdiff_t kMinFramesOfPackage = 20;
constexpr double kMinShareOfPackage = 0.25;

template <typename List>
std::vector<std::string_view> DistinctNames(const model::Trace& trace, List model::Thread::*list) {
  std::vector<char> seen(trace.names->size());
  std::vector<std::string_view> names;
  for (const model::Thread& thread : trace.threads) {
    for (const model::Span& span : thread.*list) {
      if (std::exchange(seen[Index(span.name)], 1) == 0) names.push_back(trace[span.name]);
    }
  }
  return names;
}

// Returns the engine that matches the most distinct names, or null on a tie. The first match is not enough, because
// engines borrow each other's layers and kernels.
template <typename Test>
const engines::Engine* BestMatchingEngine(const std::vector<std::string_view>& names, Test test) {
  const engines::Engine* best = nullptr;
  std::ptrdiff_t best_count = 0;
  for (const engines::Engine& engine : engines::AllEngines()) {
    const auto count = std::ranges::count_if(names, [&](auto name) { return test(engine.trace, name); });
    if (count >= best_count) best = count > best_count ? &engine : nullptr;
    best_count = std::max(best_count, count);
  }
  return best;
}

const engines::Engine* EngineOfPackage(const std::vector<std::string_view>& frames) {
  const auto in_package = [](const auto& traits, auto name) { return traits.package.FoundIn(name); };
  const engines::Engine* engine = BestMatchingEngine(frames, in_package);
  if (engine == nullptr) return nullptr;
  const auto count = std::ranges::count_if(frames, [&](auto name) { return in_package(engine->trace, name); });
  return count >= kMinFramesOfPackage || Share(count, std::ssize(frames)) >= kMinShareOfPackage ? engine : nullptr;
}

void ChooseEngine(Timeline& timeline, const Hints& hints) {
  const auto accept = [&](const engines::Engine* engine, std::string_view evidence) {
    timeline.engine = engine;
    if (engine != nullptr) timeline.engine_evidence = evidence;
    return engine != nullptr;
  };
  if (accept(hints.forced_engine, "--framework")) return;

  const model::Trace& trace = *timeline.trace;
  const engines::Engine *by_marker = nullptr, *by_shared_marker = nullptr;
  for (const std::string_view name : DistinctNames(trace, &model::Thread::annotations)) {
    const std::optional<engines::Marker> marker = engines::ReadMarker(name);
    if (marker && by_marker == nullptr) (marker->rule->shared ? by_shared_marker : by_marker) = marker->engine;
  }

  const std::vector<std::string_view> frames = DistinctNames(trace, &model::Thread::frames);
  const auto drives_steps = [](const auto& traits, std::string_view name) {
    return std::ranges::any_of(traits.step_frames, [&](const Pattern& pattern) { return pattern.FoundIn(name); });
  };
  const auto registers = [](const auto& traits, auto name) { return traits.operators.FoundIn(name); };
  const engines::Engine* by_frames = BestMatchingEngine(frames, drives_steps);
  if (by_frames == nullptr) by_frames = EngineOfPackage(frames);
  const engines::Engine* by_operators = BestMatchingEngine(DistinctNames(trace, &model::Thread::operators), registers);
  if (by_marker != nullptr) {
    // Markers identify their engine, unless the best other evidence points to an engine that writes the same markers.
    const auto borrows = [&](const engines::Engine* engine) {
      return engine != nullptr && engine->trace.borrows_markers_of == by_marker->id;
    };
    if (by_frames == nullptr && borrows(hints.engine) && accept(hints.engine, hints.engine_evidence)) return;
    const engines::Engine* other = by_frames != nullptr ? by_frames : by_operators;
    if (!borrows(other) || !accept(other, by_frames != nullptr ? "Python frames" : "operators"))
      accept(by_marker, "step markers");
    return;
  }
  if (accept(by_frames, "Python frames") || accept(by_operators, "operators")) return;
  if (accept(by_shared_marker, "step markers")) return;
  if (accept(hints.engine, hints.engine_evidence) || trace.has_stacks()) return;
  // Our own merged export keeps each rank's number, so a label without a number comes from the engine.
  for (const engines::Engine& engine : engines::AllEngines()) {
    const bool merged = !trace.metadata.rank_label.empty() && !trace.metadata.rank;
    if (merged && engine.trace.merges_ranks && accept(&engine, "the labels of its merged ranks")) return;
  }
  const auto runs = [](const auto& traits, auto name) { return traits.kernels.FoundIn(name); };
  accept(BestMatchingEngine(trace.names->all(), runs), "its kernels' names");
}

}  // namespace

void RecogniseEngine(Timeline& timeline, const Hints& hints) {
  ChooseEngine(timeline, hints);
  if (timeline.engine != nullptr) {
    timeline.decisions.push_back(
        {"engine", "", timeline.engine->name,
         fmt::format("It is known from {}, which is the strongest evidence present.", timeline.engine_evidence)});
  } else {
    timeline.decisions.push_back(
        {"engine", "", "not known",
         "No step marker, Python frame, operator, settings file, file name or kernel belongs to one engine alone. "
         "Kernels of a library that other programs also call do not count. --framework names the engine."});
  }
}

}  // namespace stepscope::timeline
