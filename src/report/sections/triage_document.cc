#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "report/sections/budget_report.h"
#include "report/sections/findings_report.h"
#include "report/sections/head.h"
#include "report/sections/ranks_report.h"
#include "report/sections/stage_tables.h"
#include "report/sections/triage_report.h"

namespace stepscope::sections {
namespace {

// Kernel rows that keep a brief report under 4,000 tokens. Stages share them by their GPU time.
constexpr double kBriefRows = 10;
constexpr std::size_t kFewestBriefRows = 3;
constexpr double kBriefPartShare = 0.04;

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

void AppendRankLines(render::Document& document, const triage::RunAnalysis& run) {
  if (run.shown.size() == run.traces.size()) return;
  if (run.ranks && run.traces.front().second.digest.on_host) return Append(document, *run.ranks);
  std::vector<RankLine> lines;
  for (const auto& [identity, rank] : run.traces) {
    RankLine line{
        .rank = identity.rank,
        .busy = rank.tables.busy,
        .host_gaps = rank.idle.total.late(),
        .file = std::filesystem::path(identity.path).filename().string() + (identity.partial ? " (partial)" : "")};
    for (const kernels::StageTables& stage : rank.tables.stages) line.steps += stage.steps;
    line.communication = rank.tables.TimeOf(catalog::Category::kCommunication);
    lines.push_back(std::move(line));
  }
  document.emplace_back(render::Heading{2, "Ranks"});
  document.emplace_back(kRankLineColumns.ToTable(lines));
  document.emplace_back(
      render::Paragraph{"Communication includes waiting for other ranks. --rank shows another rank's tables."});
}

void AppendStage(render::Document& document, const triage::RankAnalysis& rank, std::size_t index,
                 const std::string& file, const TriageOptions& options) {
  const kernels::StageTables& stage = rank.tables.stages[index];
  const std::string time =
      fmt::format("{} of GPU time: {}.", FormatDuration(stage.own), DescribeCategories(stage.categories));
  if (stage.outside_steps) {
    document.emplace_back(render::Heading{2, "Outside all steps" + file});
    document.emplace_back(render::Paragraph{
        time + " It was queued before recording began, by a step that the recording cut, or between steps."});
    if (options.min_share > 0) return;
  } else {
    std::string title = StageTitle(stage.stage);
    if (stage.steps > 0) {
      title += fmt::format(": {}, period {}", FormatCount(stage.steps, "step"),
                           FormatDuration(rank.steps.stages[index].period));
    }
    document.emplace_back(render::Heading{2, title + file});
    if (rank.tables.events > 0) document.emplace_back(render::Paragraph{time});
  }
  AppendStageTables(document, rank.tables, stage, options);
}

}  // namespace

render::Document TriageDocument(const triage::RunAnalysis& run, const TriageOptions& options) {
  render::Document document;
  AppendHead(document, "Stepscope triage", run);
  AppendBudgets(
      document, run,
      options.brief && options.min_share > 0 ? std::max(options.min_share, kBriefPartShare) : options.min_share);
  AppendFindings(document, run, options.min_share == 0);
  AppendNotes(document, run);
  AppendRankLines(document, run);

  std::vector<timeline::Stage> stages;
  Nanos total = 0;
  for (const std::size_t trace : run.shown) {
    total += run.traces[trace].second.tables.own;
    for (const steps::StageSummary& stage : run.traces[trace].second.steps.stages) stages.push_back(stage.stage);
  }
  TriageOptions fitted = options;
  fitted.brief = options.brief && options.min_share > 0 && !options.kernel_limit;
  for (const std::size_t trace : run.shown) {
    const auto& [identity, rank] = run.traces[trace];
    for (std::size_t index = 0; index < rank.tables.stages.size(); ++index) {
      const double share = total == 0 ? 1 : Share(rank.tables.stages[index].own, total);
      if (fitted.brief) fitted.kernel_limit = std::max(kFewestBriefRows, static_cast<std::size_t>(kBriefRows * share));
      const bool repeated = std::count(stages.begin(), stages.end(), rank.tables.stages[index].stage) > 1;
      AppendStage(document, rank, index, repeated ? fmt::format(" ({})", identity.path) : "", fitted);
    }
  }
  return document;
}

}  // namespace stepscope::sections
