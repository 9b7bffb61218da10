#include "report/exporter/exporter.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/ranks/ranks.h"
#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/io/gzip_writer.h"
#include "report/exporter/destination.h"
#include "report/exporter/perfetto.h"
#include "report/exporter/sqlite.h"

namespace stepscope::exporter {
namespace {

// Profilers write a start of 0 for "not known", so nothing starts there.
constexpr Nanos kFirstStart = 1000;

// Estimates from collectives are good to some microseconds. Below this, the clocks are taken to be one.
constexpr Nanos kLeastClockOffset = 50'000;

// All ranks are compared, chosen or not: a collective needs its whole group.
Parts ReadParts(const runs::Request& request, const catalog::Catalog& catalog, const Selection& selection, Spool& spool,
                Progress& progress) {
  auto run = runs::ReadRun(request, catalog, progress, [&](const timeline::Timeline& timeline) {
    return std::pair(MakeExtract(timeline, selection, spool), ranks::MakeDigest(timeline, catalog));
  });
  Parts all{.warnings = std::move(run.warnings)};
  ranks::Traces digests;
  for (auto& [identity, result] : run.traces) {
    all.parts.push_back({identity, std::move(result.first)});
    digests.emplace_back(identity, &result.second);
  }
  if (const auto compared = ranks::Compare(digests, run.missing_ranks)) {
    for (std::size_t i = 0; i < compared->traces.size(); ++i) {
      const Nanos offset = compared->traces[i].clock_offset.value_or(0);
      if (std::abs(offset) > kLeastClockOffset) all.parts[i].clock_offset = offset;
    }
  }
  return all;
}

// "0 prefill, 1-4 decode"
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

void KeepChosen(std::vector<Part>& parts, const Selection& selection) {
  const int lowest = parts.front().identity.rank;
  const int highest = parts.back().identity.rank;
  std::erase_if(parts, [&](const Part& part) { return !selection.ranks.Has(part.identity.rank); });
  if (parts.empty()) {
    throw InputError(
        lowest == highest
            ? fmt::format("--rank matches no trace. The only rank is {}.", lowest)
            : fmt::format("--rank matches no trace. The lowest rank is {} and the highest {}.", lowest, highest));
  }
  const std::string steps =
      fmt::format("{} are: {}", parts.front().identity.path, DescribeSteps(parts.front().extract.stages));
  std::erase_if(parts, [](const Part& part) { return !part.extract.chosen; });
  if (parts.empty()) throw InputError(fmt::format("no step matches --steps and --stage. The steps of {}.", steps));
}

// Times start near 0, where a viewer's doubles still hold every nanosecond.
void PutOnOneClock(Parts& all) {
  Nanos first = INT64_MAX;
  for (Part& part : all.parts) {
    part.shift = part.extract.metadata.base_time - part.clock_offset;
    if (part.extract.first_start != INT64_MAX) first = std::min(first, part.extract.first_start + part.shift);
  }
  all.origin = first == INT64_MAX ? 0 : first - kFirstStart;
  for (Part& part : all.parts) part.shift -= all.origin;
}

template <typename File>
void WritePerfettoFile(const Parts& parts, const std::string& name) {
  File file(name);
  WritePerfetto(parts, [&](std::string_view text) { file.Write(text); });
  file.Commit();
}

Summary Summarise(const Parts& all) {
  Summary summary{.warnings = all.warnings};
  std::map<int, std::int64_t> steps;
  for (const Part& part : all.parts) {
    const bool found = part.extract.step_source != timeline::StepSource::kNone;
    summary.steps = std::max(summary.steps, steps[part.identity.rank] += found ? std::ssize(part.extract.steps) : 0);
    summary.gpu_events += part.extract.gpu_events;
    summary.largest_clock_offset = std::max(summary.largest_clock_offset, std::abs(part.clock_offset));
    summary.mapped |= part.extract.mapped;
  }
  summary.ranks = std::ssize(steps);
  return summary;
}

}  // namespace

Summary Export(const runs::Request& request, const catalog::Catalog& catalog, const Options& options,
               Progress& progress) {
  CheckDestination(options);
  Spool spool(ScratchFolder(options));
  Selection selection = options.selection;
  selection.python &= options.format == Format::kPerfetto;
  Parts all = ReadParts(request, catalog, selection, spool, progress);
  KeepChosen(all.parts, selection);
  PutOnOneClock(all);

  if (options.format == Format::kSqlite) {
    WriteSqlite(all, options.file);
  } else if (options.file.empty()) {
    WritePerfetto(all, options.stream);
  } else if (Lower(options.file).ends_with(".gz")) {
    WritePerfettoFile<io::GzipWriter>(all, options.file);
  } else {
    WritePerfettoFile<AtomicFile>(all, options.file);
  }
  if (LandsAmongInputs(request, options)) {
    all.warnings.push_back({"export_among_traces",
                            fmt::format("{} is now the newest trace in its folder, so commands on the folder may read "
                                        "it in place of the run. Move it out.",
                                        options.file)});
  }
  return Summarise(all);
}

}  // namespace stepscope::exporter
