#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "report/sections/head.h"
#include "report/sections/stage_tables.h"
#include "report/sections/triage_report.h"

namespace stepscope::sections {
namespace {

// Kernel rows that keep a brief report under 4,000 tokens. Stages share them by their GPU time.
constexpr double kBriefRows = 14;
constexpr std::size_t kFewestBriefRows = 3;

void AppendFindings(render::Document& document, const findings::RunAnalysis& run) {
  const auto has_gpu_work = [&](std::size_t trace) { return run.traces[trace].second.tables.events > 0; };
  if (std::none_of(run.shown.begin(), run.shown.end(), has_gpu_work)) return;
  document.emplace_back(render::Heading{2, "What to fix first"});
  render::NumberedList list;
  for (const findings::Finding& finding : run.findings) {
    const bool stepless = !run.traces[finding.trace].second.steps.has_steps();
    const std::string saving = fmt::format(" (up to {}{})", FormatDuration(finding.saving), stepless ? "" : " a step");
    list.items.push_back(
        {finding.title + (finding.saving > 0 ? saving : ""), {finding.evidence, "Do: " + finding.action}});
  }
  if (list.items.empty()) {
    document.emplace_back(
        render::Paragraph{"Nothing stands out: no gap, chain of kernels or imbalance that was measured is worth more "
                          "than a few per cent of a step."});
  } else {
    document.emplace_back(std::move(list));
  }
}

struct RankLine {
  int rank = 0;
  std::int64_t steps = 0;
  Nanos busy = 0, communication = 0, host_gaps = 0;
  std::string file;
};

const Columns<RankLine> kRankLineColumns("",
                                         {
                                             {"rank", "Rank", kCount, [](auto& r) { return r.rank; }},
                                             {"steps", "Steps", kCount, [](auto& r) { return r.steps; }},
                                             {"busy_ns", "GPU busy", kTime, [](auto& r) { return r.busy; }},
                                             {"communication_ns", "Communication", kTime,
                                              [](auto& r) { return r.communication; }},
                                             {"host_gaps_ns", "Host gaps", kTime, [](auto& r) { return r.host_gaps; }},
                                             {"file", "File", kName, [](auto& r) { return r.file; }},
                                         });

void AppendRankLines(render::Document& document, const findings::RunAnalysis& run) {
  if (run.shown.size() == run.traces.size()) return;
  std::vector<RankLine> lines;
  for (const auto& [identity, rank] : run.traces) {
    RankLine line{
        .rank = identity.rank,
        .busy = rank.tables.busy,
        .host_gaps = rank.idle.total.host + rank.idle.total.sync,
        .file = std::filesystem::path(identity.path).filename().string() + (identity.partial ? " (partial)" : "")};
    for (const kernels::StageTables& stage : rank.tables.stages) {
      line.steps += stage.steps;
      line.communication += stage.categories[static_cast<std::size_t>(catalog::Category::kCommunication)];
    }
    lines.push_back(std::move(line));
  }
  document.emplace_back(render::Heading{2, "Ranks"});
  document.emplace_back(kRankLineColumns.ToTable(lines));
  document.emplace_back(
      render::Paragraph{"Communication includes waiting for other ranks. --rank shows another rank's tables."});
}

void AppendStage(render::Document& document, const findings::RankAnalysis& rank, std::size_t index,
                 const std::string& file, const TriageOptions& options) {
  const kernels::StageTables& stage = rank.tables.stages[index];
  const std::string time =
      fmt::format("{} of GPU time: {}.", FormatDuration(stage.total), DescribeCategories(stage.categories));
  if (stage.outside_steps) {
    document.emplace_back(render::Heading{2, "Outside all steps" + file});
    document.emplace_back(
        render::Paragraph{time + " It was queued before recording began, or by a step that the recording cut."});
    if (options.min_share > 0) return;
  } else {
    std::string title = StageTitle(stage.stage);
    if (stage.steps > 0) {
      title += fmt::format(": {}, {}{}", FormatCount(stage.steps, "step"), stage.steps > 1 ? "median " : "",
                           FormatDuration(rank.steps.stages[index].median_span));
    }
    document.emplace_back(render::Heading{2, title + file});
    if (rank.tables.events > 0) document.emplace_back(render::Paragraph{time});
  }
  AppendStageTables(document, rank.tables, stage, options);
}

}  // namespace

render::Document TriageDocument(const findings::RunAnalysis& run, const TriageOptions& options) {
  render::Document document;
  AppendHead(document, "Stepscope triage", run);
  AppendFindings(document, run);
  AppendNotes(document, run);
  AppendRankLines(document, run);

  std::vector<timeline::Stage> stages;
  Nanos total = 0;
  for (const std::size_t trace : run.shown) {
    total += run.traces[trace].second.tables.total;
    for (const steps::StageSummary& stage : run.traces[trace].second.steps.stages) stages.push_back(stage.stage);
  }
  TriageOptions fitted = options;
  fitted.brief = options.brief && options.min_share > 0 && !options.kernel_limit;
  for (const std::size_t trace : run.shown) {
    const auto& [identity, rank] = run.traces[trace];
    for (std::size_t index = 0; index < rank.tables.stages.size(); ++index) {
      const double share = total == 0 ? 1 : Share(rank.tables.stages[index].total, total);
      if (fitted.brief) fitted.kernel_limit = std::max(kFewestBriefRows, static_cast<std::size_t>(kBriefRows * share));
      const bool repeated = std::count(stages.begin(), stages.end(), rank.tables.stages[index].stage) > 1;
      AppendStage(document, rank, index, repeated ? fmt::format(" ({})", identity.path) : "", fitted);
    }
  }
  return document;
}

}  // namespace stepscope::sections
