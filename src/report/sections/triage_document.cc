#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "report/sections/budget_report.h"
#include "report/sections/findings_report.h"
#include "report/sections/head.h"
#include "report/sections/ranks_report.h"
#include "report/sections/stage_tables.h"
#include "report/sections/triage_report.h"

namespace stepscope::sections {
namespace {

// This many kernel rows keep a brief report under 4,000 tokens. Stages share them in proportion to their GPU time.
constexpr double kBriefRows = 10;
constexpr std::size_t kMinBriefRows = 3;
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

void AppendRankLines(render::Document& document, const triage::RunAnalysis& run, const triage::ServerAnalysis& server) {
  if (server.shown.size() == server.traces.size()) return;
  if (server.ranks && run.traces[server.traces[0]].second.digest.on_host)
    return AppendServerRanks(document, run, server);
  std::vector<RankLine> lines;
  for (const std::size_t trace : server.traces) {
    const auto& [identity, rank] = run.traces[trace];
    RankLine line{
        .rank = identity.rank,
        .busy = rank.tables.busy,
        .host_gaps = rank.idle.total.late(),
        .file = std::filesystem::path(identity.path).filename().string() + (identity.partial ? " (partial)" : "")};
    for (const kernels::StageTables& stage : rank.tables.stages) line.steps += stage.steps;
    line.communication = rank.tables.TimeOf(catalog::Category::kCommunication);
    lines.push_back(std::move(line));
  }
  document.emplace_back(render::Heading{2, run.MessagePrefix(run.traces[server.traces[0]].first.server) + "Ranks"});
  document.emplace_back(kRankLineColumns.ToTable(lines));
  document.emplace_back(
      render::Paragraph{"Communication includes waiting for other ranks. --rank shows another rank's tables."});
}

void AppendStage(render::Document& document, const triage::RankAnalysis& rank, std::size_t index,
                 const std::string& suffix, const TriageOptions& options) {
  const kernels::StageTables& stage = rank.tables.stages[index];
  const std::string time =
      fmt::format("{} of GPU time: {}.", FormatDuration(stage.own), DescribeCategories(stage.categories));
  if (stage.outside_steps) {
    document.emplace_back(render::Heading{2, "Outside all steps" + suffix});
    document.emplace_back(render::Paragraph{
        time +
        " This work was queued before recording began, belongs to a step that was cut off, or ran between steps."});
    if (options.min_share > 0) return;
  } else {
    std::string title = StageTitle(stage.stage);
    if (stage.steps > 0) {
      title += fmt::format(": {}, period {}", FormatCount(stage.steps, "step"),
                           FormatDuration(rank.steps.stages[index].period));
    }
    document.emplace_back(render::Heading{2, title + suffix});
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
  for (const triage::ServerAnalysis& server : run.by_server) AppendRankLines(document, run, server);

  std::multiset<std::pair<std::size_t, timeline::Stage>> stages;  // Each with its server.
  Nanos total = 0;
  for (const std::size_t trace : run.shown) {
    const auto& [identity, rank] = run.traces[trace];
    total += rank.tables.own;
    for (const steps::StageSummary& stage : rank.steps.stages) stages.emplace(identity.server, stage.stage);
  }
  TriageOptions fitted = options;
  fitted.brief = options.brief && options.min_share > 0 && !options.kernel_limit;
  for (const std::size_t trace : run.shown) {
    const auto& [identity, rank] = run.traces[trace];
    for (std::size_t index = 0; index < rank.tables.stages.size(); ++index) {
      const double share = total == 0 ? 1 : Share(rank.tables.stages[index].own, total);
      if (fitted.brief) fitted.kernel_limit = std::max(kMinBriefRows, static_cast<std::size_t>(kBriefRows * share));
      const bool repeated = stages.count({identity.server, rank.tables.stages[index].stage}) > 1;
      AppendStage(document, rank, index, run.TitleSuffix(trace) + (repeated ? " (" + identity.path + ")" : ""), fitted);
    }
  }
  return document;
}

}  // namespace stepscope::sections
