#include "trace/runs/settle.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::runs {
namespace {

// Hosts' clocks can be far apart, but not this far.
constexpr Nanos kWidestClockGap = Nanos{6} * 3600 * kSecond;

auto Place(const Reduced& trace) { return std::pair(trace.identity.rank, trace.identity.coordinates); }

bool ShareAStage(const Reduced& a, const Reduced& b) {
  return std::any_of(a.stages.begin(), a.stages.end(), [&](engines::Stage stage) { return b.stages.contains(stage); });
}

bool CouldBeOneRun(const Reduced& a, const Reduced& b) {
  if (a.place && b.place && a.file.path == b.file.path) return true;
  // Other hosts count from their own boot.
  if (a.place && b.place)
    return a.place != b.place && (a.place->host != b.place->host || (a.start <= b.end && b.start <= a.end));
  if (a.identity.world_size != b.identity.world_size || a.identity.engine != b.identity.engine) return false;
  if (a.has_gpu_work && b.has_gpu_work && std::abs(a.start - b.start) > kWidestClockGap) return false;
  if (Place(a) != Place(b)) return true;
  const bool other_recording = !a.trace_id.empty() && !b.trace_id.empty() && a.trace_id != b.trace_id;
  const bool apart = a.file.path.parent_path() != b.file.path.parent_path();
  // One rank's two files are one run's if they are its prefill and its decode.
  const auto one_stage = [](const Reduced& t) {
    return t.stages.size() == 1 && !t.stages.contains(engines::Stage::kOther);
  };
  return apart || (!ShareAStage(a, b) && (!other_recording || (one_stage(a) && one_stage(b))));
}

// A front end's trace, or a merged file, adds nothing where the same path gave the ranks' own traces.
bool IsRedundant(const Reduced& trace, const std::vector<Reduced>& all) {
  const bool may_be_frontend =
      !trace.has_gpu_work && !trace.has_operators && !trace.identity.partial && !trace.file.name.names_rank();
  return std::ranges::any_of(all, [&](const Reduced& other) {
    if (other.file.argument != trace.file.argument) return false;
    return (may_be_frontend && (other.has_gpu_work || other.has_operators)) ||
           (trace.from_merged_file && !other.from_merged_file && other.has_gpu_work);
  });
}

// An engine's file names have settled this already. What is left are names that say nothing.
bool IsOfAnotherRun(const Reduced& trace, const std::vector<Reduced>& kept) {
  return trace.file.name.engine == nullptr && std::ranges::any_of(kept, [&](const Reduced& other) {
           return other.file.argument == trace.file.argument && other.file.path != trace.file.path &&
                  !CouldBeOneRun(trace, other);
         });
}

// Files that the user named are all kept.
void KeepNewestRun(std::vector<Reduced>& traces, RunFacts& run) {
  std::stable_sort(traces.begin(), traces.end(),
                   [](const Reduced& a, const Reduced& b) { return a.file.modified > b.file.modified; });
  std::vector<Reduced> kept;
  std::vector<std::string> others;
  for (const Reduced& trace : traces) {
    if (!trace.file.named && IsRedundant(trace, traces)) continue;
    if (!trace.file.named && IsOfAnotherRun(trace, kept)) {
      others.push_back(trace.file.path);
    } else {
      kept.push_back(trace);
    }
  }
  run.other_runs.insert(others.begin(), others.end());
  if (!others.empty()) {
    run.warnings.push_back(
        {"several_runs",
         fmt::format("the folder holds several runs. This is the newest ({}); left out {}, such as {}. "
                     "Name a run's files to read that one.",
                     kept.front().identity.path, FormatCount(std::ssize(others), "file"), others[0]),
         std::ssize(others)});
  }
  traces = std::move(kept);
}

// Processes and devices that worked at one time are ranks in order of their place, unless files' names number them.
void NumberPlaces(std::vector<Reduced>& traces) {
  std::vector<std::vector<Reduced*>> groups;
  for (Reduced& trace : traces) {
    if (!trace.place) continue;
    const auto fits = [&](const std::vector<Reduced*>& group) {
      return std::ranges::all_of(group, [&](const Reduced* other) { return CouldBeOneRun(trace, *other); });
    };
    const auto group = std::ranges::find_if(groups, fits);
    (group != groups.end() ? *group : groups.emplace_back()).push_back(&trace);
  }
  for (std::vector<Reduced*>& group : groups) {
    std::set<int> named;
    for (const Reduced* trace : group) {
      if (trace->identity.rank_known) named.insert(trace->identity.rank);
    }
    if (named.size() == group.size() || group.size() == 1) continue;
    std::ranges::sort(group, {}, &Reduced::place);
    for (int rank = 0; Reduced * trace : group) {
      trace->identity.rank = rank++;
      trace->identity.rank_known = true;
      trace->identity.coordinates = {};
    }
  }
}

// Data-parallel replicas each count their ranks from 0, and a merged file has no numbers at all.
void NumberRanks(std::vector<Reduced>& traces) {
  std::int64_t tensor = 1;
  std::int64_t pipeline = 1;
  for (const Reduced& trace : traces) {
    tensor = std::max<std::int64_t>(tensor, trace.identity.coordinates.tensor.value_or(0) + 1);
    pipeline = std::max<std::int64_t>(pipeline, trace.identity.coordinates.pipeline.value_or(0) + 1);
  }
  const auto ambiguous = [&] {
    std::map<int, engines::Coordinates> seen;
    return std::any_of(traces.begin(), traces.end(), [&](const Reduced& trace) {
      const Identity& id = trace.identity;
      return !id.coordinates.empty() &&
             (!id.rank_known || seen.emplace(id.rank, id.coordinates).first->second != id.coordinates);
    });
  };
  for (const bool count_replicas : {false, true}) {
    if (!ambiguous()) return;
    for (Reduced& trace : traces) {
      engines::Coordinates at = trace.identity.coordinates;
      if (at.empty()) continue;
      if (!count_replicas) at.data.reset();
      trace.identity.rank = engines::RankAt(at, {tensor, pipeline});
      trace.identity.rank_known = true;
    }
  }
}

void GroupIntoRecordings(std::vector<Reduced>& traces) {
  std::vector<std::vector<const Reduced*>> recordings;
  for (Reduced& trace : traces) {
    const auto fits = [&](const std::vector<const Reduced*>& recording) {
      const Reduced& first = *recording.front();
      const auto same_rank = [&](const Reduced* other) { return other->identity.rank == trace.identity.rank; };
      const bool same_capture =
          first.file.name.run == trace.file.name.run && first.file.name.stage == trace.file.name.stage;
      const bool same_folder_name =
          first.file.path.parent_path().filename() == trace.file.path.parent_path().filename();
      const auto in_stage_folder = [](const Reduced& t) {
        return engines::ParseStage(t.file.path.parent_path().filename().string());
      };
      return same_capture && (same_folder_name || !in_stage_folder(first) || !in_stage_folder(trace)) &&
             std::none_of(recording.begin(), recording.end(), same_rank) &&
             (first.identity.partial || trace.identity.partial || CouldBeOneRun(first, trace));
    };
    const auto recording = std::find_if(recordings.begin(), recordings.end(), fits);
    trace.identity.recording = static_cast<int>(recording - recordings.begin());
    (recording != recordings.end() ? *recording : recordings.emplace_back()).push_back(&trace);
  }
}

void FindMissingRanks(const std::vector<Reduced>& traces, Run<std::size_t>& run) {
  std::map<int, std::set<int>> present;
  int size = 0;
  for (const Reduced& trace : traces) {
    if (!trace.identity.rank_known) continue;
    present[trace.identity.recording].insert(trace.identity.rank);
    size = std::max(size, trace.identity.world_size.value_or(0));
    if (!trace.identity.coordinates.empty() && !trace.file.named)
      size = std::max(size, std::min(trace.identity.rank + 1, model::kMostRanks));
  }
  const bool sized = std::any_of(traces.begin(), traces.end(), [](const Reduced& t) { return t.identity.world_size; });
  if (!sized)
    size = std::max(
        size, std::clamp(LeadingNumber<int>(run.server_arguments.Value("tp_size")).value_or(0), 0, model::kMostRanks));
  for (int rank = 0; rank < size; ++rank) {
    const auto lacks = [rank](const auto& entry) { return !entry.second.contains(rank); };
    if (std::any_of(present.begin(), present.end(), lacks)) run.missing_ranks.push_back(rank);
  }
  if (run.missing_ranks.empty()) return;
  const auto count = std::ssize(run.missing_ranks);
  run.warnings.push_back({"missing_ranks",
                          fmt::format("of {} ranks, there is no trace of {} {}. Waiting between ranks can be measured "
                                      "only among those given.",
                                      size, count == 1 ? "rank" : "ranks", JoinRuns(run.missing_ranks, " to ")),
                          count});
}

}  // namespace

Reduced DescribeTrace(const TraceFile& file, const timeline::Timeline& timeline, const catalog::Catalog& catalog) {
  const model::Trace& trace = *timeline.trace;
  const model::Metadata& metadata = trace.metadata;
  const std::optional<int> rank = metadata.rank ? metadata.rank : file.name.rank;
  Reduced reduced{.file = file,
                  .identity = {.path = trace.path,
                               .rank = rank.value_or(0),
                               .rank_known = rank.has_value(),
                               .coordinates = file.name.coordinates,
                               .world_size = metadata.world_size,
                               .engine = std::string(timeline.engine_id()),
                               .partial = trace.partial,
                               .synthetic = metadata.synthetic},
                  .trace_id = metadata.trace_id,
                  .from_merged_file = !metadata.rank_label.empty(),
                  .has_gpu_work = !trace.gpu.empty(),
                  .warnings = trace.warnings};
  reduced.warnings.insert(reduced.warnings.end(), timeline.warnings.begin(), timeline.warnings.end());
  if (reduced.from_merged_file) reduced.identity.coordinates = engines::ParseRankLabel(metadata.rank_label);
  if (const model::Device* device = trace.device()) {
    const catalog::Gpu* gpu = catalog.FindGpu(timeline::FactsOfDevice(*device));
    reduced.identity.device = device->name.empty() && gpu != nullptr ? gpu->name : device->name;
  }
  for (const timeline::Step& step : timeline.steps) reduced.stages.insert(step.load.stage);
  for (const model::Thread& thread : trace.threads) reduced.has_operators |= !thread.operators.empty();
  reduced.place = metadata.place;
  if (reduced.has_gpu_work) {
    reduced.start = metadata.base_time + trace.gpu.front().start;
    reduced.end = metadata.base_time + trace.gpu.back().end();
  }
  return reduced;
}

void Settle(std::vector<Reduced> traces, Run<std::size_t>& run) {
  KeepNewestRun(traces, run);
  NumberPlaces(traces);
  NumberRanks(traces);
  std::stable_sort(traces.begin(), traces.end(), [](const Reduced& a, const Reduced& b) {
    return std::tie(a.identity.rank, a.start, a.identity.path) < std::tie(b.identity.rank, b.start, b.identity.path);
  });
  GroupIntoRecordings(traces);
  for (const Reduced& trace : traces)
    run.warnings.insert(run.warnings.end(), trace.warnings.begin(), trace.warnings.end());
  FindMissingRanks(traces, run);
  for (Reduced& trace : traces) run.traces.emplace_back(std::move(trace.identity), trace.result);
}

}  // namespace stepscope::runs
