#include "trace/runs/arrange.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::runs {
namespace {

// Hosts' clocks can be far apart, but traces that are further apart than this are of different runs.
constexpr Nanos kMaxClockGap = Nanos{6} * 3600 * kSecond;

bool ShareAStage(const TraceFacts& a, const TraceFacts& b) {
  return std::ranges::find_first_of(a.stages, b.stages) != a.stages.end();
}

bool CouldBeOneRun(const TraceFacts& a, const TraceFacts& b) {
  if (a.place && b.place && a.file.path == b.file.path) return true;
  // Each host counts time from its own boot, so only times on the same host can be compared.
  if (a.place && b.place)
    return a.place != b.place && (a.place->host != b.place->host || (a.start <= b.end && b.start <= a.end));
  if (a.identity.world_size != b.identity.world_size || a.identity.engine != b.identity.engine) return false;
  if (a.has_gpu_work && b.has_gpu_work && std::abs(a.start - b.start) > kMaxClockGap) return false;
  if (a.identity.rank != b.identity.rank || a.identity.coordinates != b.identity.coordinates) return true;
  const bool other_recording = !a.trace_id.empty() && !b.trace_id.empty() && a.trace_id != b.trace_id;
  const bool apart = a.file.folder->path != b.file.folder->path;
  // Two files of one rank belong to the same run if they are its prefill and its decode.
  const auto one_stage = [](const TraceFacts& t) {
    return t.stages.size() == 1 && !t.stages.contains(engines::Stage::kOther);
  };
  return apart || (!ShareAStage(a, b) && (!other_recording || (one_stage(a) && one_stage(b))));
}

// What one path gave is not judged here, because KeepNewestRun() chooses among it.
bool AreOfTwoServers(const TraceFacts& a, const TraceFacts& b) {
  if (a.file.argument == b.file.argument) return false;
  const Identity &x = a.identity, &y = b.identity;
  if (!x.engine.empty() && !y.engine.empty() && x.engine != y.engine) return true;
  if (x.world_size && y.world_size && x.world_size != y.world_size) return true;
  return ShareAStage(a, b) &&
         (a.place && b.place ? !CouldBeOneRun(a, b) : x.rank == y.rank && x.coordinates == y.coordinates);
}

// A front end's trace or a merged file adds nothing if the same path also gave the ranks' own traces.
bool IsRedundant(const TraceFacts& trace, const std::vector<TraceFacts>& all) {
  const bool may_be_frontend =
      !trace.has_gpu_work && !trace.has_operators && !trace.identity.partial && !trace.file.name.names_rank();
  return std::ranges::any_of(all, [&](const TraceFacts& other) {
    if (other.file.argument != trace.file.argument) return false;
    return (may_be_frontend && (other.has_gpu_work || other.has_operators)) ||
           (trace.from_merged_file && !other.from_merged_file && other.has_gpu_work);
  });
}

// Files with an engine's names were sorted into runs before they were read, so this applies only to the others.
bool BelongsToAnotherRun(const TraceFacts& trace, const std::vector<TraceFacts>& kept) {
  return trace.file.name.engine == nullptr && std::ranges::any_of(kept, [&](const TraceFacts& other) {
           return other.file.argument == trace.file.argument && other.file.path != trace.file.path &&
                  !CouldBeOneRun(trace, other);
         });
}

// Files that the user named are all kept.
void KeepNewestRun(std::vector<TraceFacts>& traces, RunFacts& run) {
  std::ranges::stable_sort(traces, std::greater(), [](const TraceFacts& trace) { return trace.file.modified; });
  std::vector<TraceFacts> kept;
  std::vector<std::string> others;
  for (const TraceFacts& trace : traces) {
    if (!trace.file.named && IsRedundant(trace, traces)) continue;
    if (!trace.file.named && BelongsToAnotherRun(trace, kept)) {
      others.push_back(trace.file.path);
    } else {
      kept.push_back(trace);
    }
  }
  run.other_runs.insert(others.begin(), others.end());
  if (!others.empty()) {
    run.warnings.push_back(
        {"several_runs",
         fmt::format("the folder holds several runs. Reading the newest ({}) and ignoring {}, such as {}. "
                     "To read those, name them.",
                     kept.front().identity.path, FormatCount(std::ssize(others), "file"), others[0]),
         std::ssize(others)});
  }
  traces = std::move(kept);
}

// Vendors' profilers record processes and devices, not ranks. Those that worked at the same time are numbered in the
// order of host, process and device, unless the file names already number them.
void NumberPlaces(std::vector<TraceFacts>& traces) {
  std::vector<std::vector<TraceFacts*>> groups;
  for (TraceFacts& trace : traces) {
    if (!trace.place) continue;
    const auto fits = [&](const std::vector<TraceFacts*>& group) {
      return std::ranges::all_of(group, [&](const TraceFacts* other) { return CouldBeOneRun(trace, *other); });
    };
    const auto group = std::ranges::find_if(groups, fits);
    (group != groups.end() ? *group : groups.emplace_back()).push_back(&trace);
  }
  for (std::vector<TraceFacts*>& group : groups) {
    std::set<int> named;
    for (const TraceFacts* trace : group) {
      if (trace->identity.rank_known) named.insert(trace->identity.rank);
    }
    if (named.size() == group.size() || group.size() == 1) continue;
    std::ranges::sort(group, {}, &TraceFacts::place);
    for (int rank = 0; TraceFacts * trace : group) {
      trace->identity.rank = rank++;
      trace->identity.rank_known = true;
      trace->identity.coordinates = {};
    }
  }
}

// Derives ranks from coordinates where the given numbers are ambiguous: data-parallel replicas each count their ranks
// from 0, and a merged file has no numbers at all.
void NumberRanks(std::vector<TraceFacts>& traces) {
  std::int64_t tensor = 1;
  std::int64_t pipeline = 1;
  for (const TraceFacts& trace : traces) {
    tensor = std::max<std::int64_t>(tensor, trace.identity.coordinates.tensor.value_or(0) + 1);
    pipeline = std::max<std::int64_t>(pipeline, trace.identity.coordinates.pipeline.value_or(0) + 1);
  }
  const auto ambiguous = [&] {
    std::map<int, engines::Coordinates> seen;
    return std::ranges::any_of(traces, [&](const TraceFacts& trace) {
      const Identity& id = trace.identity;
      return !id.coordinates.empty() &&
             (!id.rank_known || seen.emplace(id.rank, id.coordinates).first->second != id.coordinates);
    });
  };
  for (const bool count_replicas : {false, true}) {
    if (!ambiguous()) return;
    for (TraceFacts& trace : traces) {
      engines::Coordinates at = trace.identity.coordinates;
      if (at.empty()) continue;
      if (!count_replicas) at.data.reset();
      trace.identity.rank = engines::RankAt(at, {tensor, pipeline});
      trace.identity.rank_known = true;
    }
  }
}

void GroupIntoRecordings(std::vector<TraceFacts>& traces, std::vector<Recording>& recordings) {
  const auto load_of = [](const TraceFacts& trace) { return trace.file.folder->load; };
  const bool is_sweep = std::ranges::count(traces, load_of(traces[0]), load_of) < std::ssize(traces);
  std::vector<const TraceFacts*> firsts;  // The first trace of each of this server's recordings.
  for (TraceFacts& trace : traces) {
    const engines::FileName& name = trace.file.name;
    Recording own{is_sweep ? load_of(trace) : "", name.stage ? name.stage : trace.file.folder->stage};
    const auto first = std::ranges::find_if(firsts, [&](const TraceFacts* other) {
      const Recording& recording = recordings[other->identity.recording];
      return other->file.name.run == name.run && other->file.name.stage == name.stage && recording.load == own.load &&
             (!recording.stage || !own.stage || recording.stage == own.stage) &&
             !recording.ranks.contains(trace.identity.rank) &&
             (other->identity.partial || trace.identity.partial || CouldBeOneRun(*other, trace));
    });
    trace.identity.recording =
        first != firsts.end() ? (*first)->identity.recording : static_cast<int>(recordings.size());
    if (first == firsts.end()) {
      firsts.push_back(&trace);
      recordings.push_back(std::move(own));
    }
    recordings[trace.identity.recording].ranks.insert(trace.identity.rank);
  }
}

void FindMissingRanks(const std::vector<TraceFacts>& traces, std::size_t index, RunFacts& run) {
  Server& server = run.servers[index];
  std::set<int> recordings;
  int size = 0;
  for (const TraceFacts& trace : traces) {
    if (!trace.identity.rank_known) continue;
    recordings.insert(trace.identity.recording);
    size = std::max(size, trace.identity.world_size.value_or(0));
    if (!trace.identity.coordinates.empty() && !trace.file.named)
      size = std::max(size, std::min(trace.identity.rank + 1, model::kMaxRanks));
  }
  if (std::ranges::none_of(traces, [](const TraceFacts& trace) { return trace.identity.world_size.has_value(); }))
    size = std::max(size, std::min(LeadingNumber<int>(server.settings.Value("tp_size")).value_or(0), model::kMaxRanks));
  for (int rank = 0; rank < size; ++rank) {
    const auto has_rank = [&](int recording) { return run.recordings[recording].ranks.contains(rank); };
    if (!std::ranges::all_of(recordings, has_rank)) server.missing_ranks.push_back(rank);
  }
  const auto count = std::ssize(server.missing_ranks);
  if (count == 0) return;
  run.warnings.push_back({"missing_ranks",
                          fmt::format("{}of {} ranks, there is no trace of {} {}. Waiting between ranks can be "
                                      "measured only among those given.",
                                      run.MessagePrefix(index), size, count == 1 ? "rank" : "ranks",
                                      JoinRuns(server.missing_ranks, " to ")),
                          count});
}

// An unprofiled result is used only if every trace of its load has that same file beside it.
void ReadUnprofiledBeside(const std::vector<TraceFacts>& traces, Server& server, RunFacts& run) {
  std::map<std::string, std::set<std::filesystem::path>> by_load;
  for (const TraceFacts& trace : traces)
    by_load[run.recordings[trace.identity.recording].load].insert(FindBeside(trace.file, kUnprofiledFile));
  for (const auto& [load, paths] : by_load) {
    if (paths.size() > 1 || paths.contains("")) continue;
    try {
      server.unprofiled[load] = ReadUnprofiled(*paths.begin());
    } catch (const InputError&) {
      run.warnings.push_back(
          Damage("unreadable_file", paths.begin()->string() + " holds no unprofiled result, and was ignored."));
    }
  }
}

}  // namespace

TraceFacts DescribeTrace(const TraceFile& file, const timeline::Timeline& timeline, const catalog::Catalog& catalog) {
  const model::Trace& trace = *timeline.trace;
  const model::Metadata& metadata = trace.metadata;
  const std::optional<int> rank = metadata.rank ? metadata.rank : file.name.rank;
  TraceFacts facts{.file = file,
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
  facts.warnings.insert(facts.warnings.end(), timeline.warnings.begin(), timeline.warnings.end());
  if (file.name.frontend && !facts.has_gpu_work) {
    for (Warning& warning : facts.warnings) {
      if (warning.code == "no_gpu_events")
        warning.message +=
            " This is the trace of the server's front end, which runs no kernels. Pass a worker's trace.";
    }
  }
  if (facts.from_merged_file) facts.identity.coordinates = engines::ParseRankLabel(metadata.rank_label);
  if (const model::Device* device = trace.device()) {
    const catalog::Gpu* gpu = catalog.FindGpu(timeline::FactsOfDevice(*device));
    facts.identity.device = device->name.empty() && gpu != nullptr ? gpu->name : device->name;
  }
  for (const timeline::Step& step : timeline.steps) facts.stages.insert(step.load.stage);
  for (const model::Thread& thread : trace.threads) facts.has_operators |= !thread.operators.empty();
  facts.place = metadata.location;
  if (facts.has_gpu_work) {
    facts.start = metadata.base_time + trace.gpu.front().start;
    facts.end = metadata.base_time + trace.gpu.back().end();
  }
  return facts;
}

std::vector<std::vector<TraceFacts>> SplitIntoServers(std::vector<TraceFacts> traces) {
  std::map<std::filesystem::path, std::vector<TraceFacts>> by_folder;
  for (TraceFacts& trace : traces) by_folder[trace.file.folder->top].push_back(std::move(trace));
  std::vector<std::vector<TraceFacts>> servers;
  for (auto& [folder, own] : by_folder) {
    const auto fitting = std::ranges::find_if(servers, [&own = own](const std::vector<TraceFacts>& server) {
      return std::ranges::find_first_of(own, server, AreOfTwoServers) == own.end();
    });
    std::ranges::move(own, std::back_inserter(fitting != servers.end() ? *fitting : servers.emplace_back()));
  }
  return servers;
}

void ArrangeTraces(std::size_t server, std::vector<TraceFacts> traces, Run<std::size_t>& run) {
  KeepNewestRun(traces, run);
  NumberPlaces(traces);
  NumberRanks(traces);
  std::ranges::stable_sort(traces, {}, [](const TraceFacts& trace) {
    return std::tie(trace.identity.rank, trace.start, trace.identity.path);
  });
  GroupIntoRecordings(traces, run.recordings);
  Server& description = run.servers[server];
  ReadUnprofiledBeside(traces, description, run);
  std::set<engines::Stage> stages;
  for (TraceFacts& trace : traces) {
    trace.identity.server = server;
    run.traces.emplace_back(trace.identity, trace.result);
    run.warnings.insert(run.warnings.end(), trace.warnings.begin(), trace.warnings.end());
    stages.merge(trace.stages);
    if (const auto* engine = engines::FindEngine(trace.identity.engine)) description.engine = engine;
  }
  const bool has_prompts = stages.contains(engines::Stage::kPrefill) || stages.contains(engines::Stage::kMixed);
  description.role = FindServerRole(description.settings, has_prompts && stages.contains(engines::Stage::kDecode));
  FindMissingRanks(traces, server, run);
}

}  // namespace stepscope::runs
