#include "trace/timeline/recognise.h"

#include <algorithm>
#include <utility>

namespace stepscope::timeline {
namespace {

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

// Engines borrow each other's layers and kernels, so the one with the most distinct names wins.
template <typename Test>
const engines::Engine* MostNamed(const std::vector<std::string_view>& names, Test test) {
  const engines::Engine* best = nullptr;
  std::ptrdiff_t most = 0;
  for (const engines::Engine& engine : engines::AllEngines()) {
    const auto count = std::count_if(names.begin(), names.end(), [&](auto name) { return test(engine, name); });
    if (count >= most) best = count > most ? &engine : nullptr;
    most = std::max(most, count);
  }
  return best;
}

}  // namespace

void RecogniseEngine(Timeline& timeline, const Hints& hints) {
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
  const auto drives_steps = [](const engines::Engine& engine, std::string_view name) {
    return std::any_of(engine.trace.step_frames.begin(), engine.trace.step_frames.end(),
                       [&](const Pattern& pattern) { return pattern.FoundIn(name); });
  };
  const auto in_package = [](const engines::Engine& engine, auto name) { return engine.trace.package.FoundIn(name); };
  const auto registers = [](const engines::Engine& engine, auto name) { return engine.trace.operators.FoundIn(name); };
  const engines::Engine* by_frames = MostNamed(frames, drives_steps);
  if (by_frames == nullptr) by_frames = MostNamed(frames, in_package);
  const engines::Engine* by_operators = MostNamed(DistinctNames(trace, &model::Thread::operators), registers);
  if (by_marker != nullptr) {
    // The markers stand for their own engine, unless the best other sign is of one that borrows them.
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
  // Our own export keeps each rank's number.
  for (const engines::Engine& engine : engines::AllEngines()) {
    const bool merged = !trace.metadata.rank_label.empty() && !trace.metadata.rank;
    if (merged && engine.trace.merges_ranks && accept(&engine, "the labels of its merged ranks")) return;
  }
  // Engines borrow each other's kernels, so these are the weakest sign.
  std::vector<std::string_view> names;
  names.reserve(trace.names->size());
  for (std::size_t id = 0; id < trace.names->size(); ++id) names.push_back(trace[static_cast<model::NameId>(id)]);
  const auto runs = [](const engines::Engine& engine, auto name) { return engine.trace.kernels.FoundIn(name); };
  accept(MostNamed(names, runs), "its kernels' names");
}

}  // namespace stepscope::timeline
