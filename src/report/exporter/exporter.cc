#include "report/exporter/exporter.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/ranks/ranks.h"
#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/io/byte_source.h"
#include "base/io/gzip.h"
#include "report/exporter/writers.h"

namespace stepscope::exporter {
namespace {

namespace fs = std::filesystem;

// Profilers write a start of 0 for "not known", so the export's first event starts a little later.
constexpr Nanos kFirstStart = 1000;
// Offsets estimated from collectives are accurate to a few microseconds. Below this, the clocks count as equal.
constexpr Nanos kMinClockOffset = 50'000;

void CheckDestination(const Options& options) {
  std::error_code ignored;
  const fs::path file = options.file;
  if (options.format == Format::kSqlite && (file.empty() || (IsWrittenInPlace(file) && !fs::is_empty(file, ignored)))) {
    throw InputError("a database must be an ordinary file. Name one with -o, such as -o trace.db.");
  }
  if (fs::is_directory(file, ignored)) {
    throw InputError(fmt::format("-o {} is a folder. Give the name of a file.", options.file));
  }
}

// Prefers the output's folder, which must have room anyway. The system's temporary folder is often small, or in memory.
fs::path ScratchFolder(const std::string& file) {
  std::error_code ignored;
  if (file.empty() || fs::is_other(file, ignored)) return fs::temp_directory_path();
  const fs::path real = fs::canonical(file, ignored);
  return (real.empty() ? fs::absolute(file) : real).parent_path();
}

// Lists the steps by stage, as in "0 prefill, 1-4 decode".
std::string DescribeSteps(const std::vector<engines::Stage>& stages) {
  constexpr std::size_t kShown = 8;
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < stages.size(); first = ++last) {
    while (last + 1 < stages.size() && stages[last + 1] == stages[first]) ++last;
    const std::string numbers = first == last ? std::to_string(first) : fmt::format("{}-{}", first, last);
    if (runs.size() < kShown) runs.push_back(fmt::format("{} {}", numbers, EnumName(stages[first])));
    if (runs.size() == kShown && last + 1 < stages.size())
      runs.push_back(fmt::format("and on to {}", stages.size() - 1));
  }
  return runs.empty() ? "none" : Join(runs, ", ");
}

void KeepSelected(std::vector<ExportedTrace>& traces, const Selection& selection) {
  if (traces.empty()) {
    if (selection.steps.is_everything() && selection.ranks.is_everything() && selection.stages.empty()) return;
    throw InputError("--steps, --stage and --rank select parts of traces, and this input has none. Leave them out.");
  }
  const int lowest = traces.front().identity.rank, highest = traces.back().identity.rank;
  std::erase_if(traces, [&](const ExportedTrace& trace) { return !selection.ranks.Has(trace.identity.rank); });
  if (traces.empty()) {
    throw InputError(
        lowest == highest
            ? fmt::format("--rank matches no trace. The only rank is {}.", lowest)
            : fmt::format("--rank matches no trace. The lowest rank is {} and the highest {}.", lowest, highest));
  }
  const std::string steps =
      fmt::format("{} are: {}", traces.front().identity.path, DescribeSteps(traces.front().extract.stages));
  std::erase_if(traces, [](const ExportedTrace& trace) { return !trace.extract.selected; });
  const char* flags = selection.stages.empty()          ? "--steps"
                      : selection.steps.is_everything() ? "--stage"
                                                        : "--steps and --stage";
  if (traces.empty()) throw InputError(fmt::format("no step matches {}. The steps of {}.", flags, steps));
}

// Marks the loads that can share the export's clock, and returns the earliest time on it. `first` is that of the
// traces, or INT64_MAX. Some profilers count from the machine's boot, and a trace that is far from a load has nothing
// to show beside it.
Nanos ShareClockWithLoads(Nanos first, ExportedRun& run) {
  constexpr Nanos kFarthest = 7 * 86'400 * kSecond;
  Nanos reference = first;
  std::set<std::string> warned;
  for (Load& load : run.loads) {
    const Nanos start = load.table.start_ns + load.table.requests.front().sent;
    if (load.table.start_ns > 0 && reference == INT64_MAX) reference = start;
    load.same_clock = load.table.start_ns > 0 && reference > start - kFarthest && reference < start + kFarthest;
    if (load.same_clock) {
      first = std::min(first, start);
    } else if (run.traces.size() + run.loads.size() > 1 && warned.insert(load.path).second) {
      run.warnings.push_back(
          {"clocks_differ",
           fmt::format("the requests in {} cannot be put on the same clock as the other input, so they "
                       "start when the export does. Do not compare their times with the rest.",
                       load.path)});
    }
  }
  return first;
}

// Puts all traces and requests on one clock. It starts near 0, where a viewer's doubles still hold every nanosecond.
// `comparison` returns a trace's entry in the comparison of ranks, or null.
void AlignClocks(ExportedRun& run, const std::function<const ranks::TraceSteps*(std::size_t)>& comparison) {
  Nanos first = INT64_MAX;
  for (ExportedTrace& trace : run.traces) {
    const ranks::TraceSteps* compared = comparison(trace.index);
    const Nanos offset = compared != nullptr ? compared->clock_offset.value_or(0) : 0;
    if (std::abs(offset) > kMinClockOffset) trace.clock_offset = offset;
    trace.shift = trace.extract.metadata.base_time - trace.clock_offset;
    if (trace.extract.first_start != INT64_MAX) first = std::min(first, trace.extract.first_start + trace.shift);
  }
  first = ShareClockWithLoads(first, run);
  run.origin = first == INT64_MAX ? 0 : first - kFirstStart;
  for (ExportedTrace& trace : run.traces) trace.shift -= run.origin;
  for (Load& load : run.loads)
    load.shift = load.same_clock ? load.table.start_ns - run.origin : kFirstStart - load.table.requests.front().sent;
}

void WritePerfettoFile(ExportedRun& run, const Options& options) {
  if (options.file.empty()) return WritePerfetto(run, options.stream);
  const auto write_to = [&](auto&& file) {
    WritePerfetto(run, [&](std::string_view text) { file.Write(text); });
    file.Commit();
  };
  if (Lower(options.file).ends_with(".gz")) return write_to(io::GzipWriter(options.file));
  write_to(AtomicFile(options.file));
}

void WarnIfAmongInputs(const runs::Request& request, const std::string& file, Warnings& warnings) {
  std::error_code ignored;
  const auto holds_it = [&](const auto& path) {
    return fs::equivalent(path, fs::absolute(file).parent_path(), ignored);
  };
  if (file.empty() || std::ranges::none_of(request.paths, holds_it)) return;
  warnings.push_back({"export_among_traces", file +
                                                 " is now the newest trace in its folder, so commands on that folder "
                                                 "may read it instead of the run. Move it to another folder."});
}

Summary Summarise(const ExportedRun& run) {
  Summary summary{.warnings = run.warnings};
  std::map<std::size_t, std::map<int, std::int64_t>> steps;  // By server, then by rank.
  for (const auto& [identity, extract, server, index, clock_offset, shift] : run.traces) {
    const bool found = extract.step_source != timeline::StepSource::kNone;
    steps[identity.server][identity.rank] += found ? std::ssize(extract.steps) : 0;
    summary.gpu_events += extract.gpu_events;
    summary.largest_clock_offset = std::max(summary.largest_clock_offset, std::abs(clock_offset));
    summary.mapped |= extract.mapped;
  }
  for (const Load& load : run.loads) summary.requests += std::ssize(load.table.requests);
  summary.servers = std::ssize(steps);
  for (const auto& [server, by_rank] : steps) {
    summary.ranks += std::ssize(by_rank);
    summary.steps += std::ranges::max_element(by_rank, {}, [](const auto& entry) { return entry.second; })->second;
  }
  return summary;
}

// Every trace is analysed whole, selected or not, because a collective needs all its ranks and a period all its steps.
runs::Run<triage::RankAnalysis> ReadExportedTraces(runs::Request request, const catalog::Catalog& catalog,
                                                   const Options& options, Progress& progress, Spool& spool,
                                                   ExportedRun& run) {
  const bool to_sqlite = options.format == Format::kSqlite;
  Selection selection = options.selection;
  selection.python &= !to_sqlite;
  request.finds_model_config = request.reads_all_servers = to_sqlite;
  auto read = runs::ReadRun(request, catalog, progress, [&](const timeline::Timeline& timeline) {
    // A Perfetto trace needs no analysis but the collectives, by which the clocks are aligned.
    return std::pair(
        MakeExtract(timeline, selection, to_sqlite ? layers::LayerOfEachEvent(timeline) : std::vector<Row>(), spool),
        to_sqlite ? triage::AnalyseRank(timeline, catalog)
                  : triage::RankAnalysis{.digest = ranks::MakeDigest(timeline, catalog)});
  });
  run = {.several_servers = read.servers.size() > 1, .warnings = read.warnings};
  runs::Run<triage::RankAnalysis> analysed{std::move(static_cast<runs::RunFacts&>(read))};
  for (auto& [identity, result] : read.traces) {
    run.traces.push_back(
        {identity, std::move(result.first), analysed.servers[identity.server].name, run.traces.size()});
    analysed.traces.emplace_back(identity, std::move(result.second));
  }
  return analysed;
}

}  // namespace

Summary Export(const runs::Request& request, const catalog::Catalog& catalog, const Options& options,
               Progress& progress, const LoadReader& read_loads) {
  CheckDestination(options);
  Spool spool(ScratchFolder(options.file));
  ExportedRun run;
  runs::Run<triage::RankAnalysis> analysed;
  if (!request.paths.empty() || !read_loads)
    analysed = ReadExportedTraces(request, catalog, options, progress, spool, run);
  if (read_loads) {
    std::vector<runs::Identity> traces;
    traces.reserve(run.traces.size());
    for (const ExportedTrace& trace : run.traces) traces.push_back(trace.identity);
    run.loads = read_loads(traces, analysed.warnings);
    run.warnings = analysed.warnings;
  }
  if (run.traces.empty() && run.loads.empty()) {
    throw InputError(
        "the input has no trace and no single requests. Pass traces, a result of `stepscope bench`, SGLang's request "
        "files, or a log that SGLang wrote with --enable-request-time-stats-logging. `stepscope triage` reads other "
        "logs.");
  }
  KeepSelected(run.traces, options.selection);
  if (request.strict) runs::ThrowIfDamaged(run.warnings);

  if (options.format == Format::kSqlite) {
    triage::RunAnalysis analysis;
    if (!run.traces.empty()) {
      analysis = triage::AnalyseRun(std::move(analysed), {.rank = run.traces[0].identity.rank});
      run.warnings = analysis.warnings;
    }
    if (request.strict) runs::ThrowIfDamaged(run.warnings);
    AlignClocks(run, [&](std::size_t trace) { return analysis.RankStepsOf(trace); });
    WriteSqlite(run, analysis, options.file);
  } else {
    ranks::Traces digests;
    for (const auto& [identity, rank] : analysed.traces) digests.emplace_back(identity, &rank.digest);
    const std::optional<ranks::Result> compared =
        digests.empty() ? std::nullopt : ranks::Compare(digests, analysed.MissingRanks());
    AlignClocks(run, [&](std::size_t trace) { return compared ? &compared->traces[trace] : nullptr; });
    WritePerfettoFile(run, options);
    WarnIfAmongInputs(request, options.file, run.warnings);
  }
  return Summarise(run);
}

bool IsOwnExport(const fs::path& file) {
  constexpr std::string_view kOpening = R"({"stepscope_export":)";
  io::SourceState state;
  return io::Decode(io::OpenFile(file, state), state)->ReadUpTo(kOpening.size()) == kOpening;
}

}  // namespace stepscope::exporter
