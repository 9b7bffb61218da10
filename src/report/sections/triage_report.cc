#include "report/sections/triage_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "report/sections/budget_report.h"
#include "report/sections/findings_report.h"
#include "report/sections/head.h"
#include "report/sections/ranks_report.h"
#include "report/sections/requests_report.h"
#include "report/sections/server_json.h"
#include "report/sections/stage_tables.h"
#include "report/sections/waits_report.h"

namespace stepscope::sections {
namespace {

// This many kernel rows keep a brief report under 4,000 tokens. Stages share them in proportion to their GPU time.
constexpr double kBriefRows = 7;
constexpr std::size_t kMinBriefRows = 3;
constexpr double kBriefPartShare = 0.04;
constexpr std::size_t kShownWaits = 5;

std::int64_t CountSteps(const kernels::Result& tables) {
  std::int64_t steps = 0;
  for (const kernels::StageTables& stage : tables.stages) steps += stage.steps;
  return steps;
}

std::string FileOf(const runs::Identity& identity) {
  return std::filesystem::path(identity.path).filename().string() + (identity.partial ? " (partial)" : "");
}

const Columns<std::pair<runs::Identity, triage::RankAnalysis>> kRankLineColumns(
    "", {
            {"rank", "Rank", kCount, [](auto& r) { return r.first.rank; }},
            {"steps", "Steps", kCount, [](auto& r) { return CountSteps(r.second.tables); }},
            {"busy_ns", "GPU busy", kTime, [](auto& r) { return r.second.tables.busy; }},
            {"communication_ns", "Communication", kTime,
             [](auto& r) { return r.second.tables.TimeOf(catalog::Category::kCommunication); }},
            {"host_gaps_ns", "Host gaps", kTime, [](auto& r) { return r.second.idle.total.late(); }},
            {"file", "File", kName, [](auto& r) { return FileOf(r.first); }},
        });

void AppendRankLines(render::Document& document, const triage::RunAnalysis& run, std::size_t index) {
  const triage::ServerAnalysis& server = run.by_server[index];
  if (server.shown.size() == server.traces.size()) return;
  if (server.ranks && run.traces[server.traces[0]].second.digest.on_host) return AppendRanks(document, run, index);
  std::vector<const std::pair<runs::Identity, triage::RankAnalysis>*> lines(server.traces.size());
  std::ranges::transform(server.traces, lines.begin(), [&](std::size_t trace) { return &run.traces[trace]; });
  document.emplace_back(render::Heading{2, run.MessagePrefix(index) + "Ranks"});
  document.emplace_back(kRankLineColumns.ToTable(lines));
  AppendParagraph(document, "Communication includes waiting for other ranks. --rank shows another rank's tables.");
}

void AppendStage(render::Document& document, const triage::RankAnalysis& rank, std::size_t index,
                 const std::string& suffix, const TriageOptions& options) {
  const kernels::StageTables& stage = rank.tables.stages[index];
  const std::string time =
      fmt::format("{} of GPU time: {}.", FormatDuration(stage.own), DescribeCategories(stage.categories));
  if (stage.outside_steps) {
    document.emplace_back(render::Heading{2, "Outside all steps" + suffix});
    AppendParagraph(document, time +
                                  " This work was queued before recording began, is part of loading, belongs to a step "
                                  "that was cut off, or ran between steps.");
    if (options.min_share > 0) return;
  } else {
    std::string title = StageTitle(stage.stage);
    if (stage.steps > 0) {
      title += fmt::format(": {}, period {}", FormatCount(stage.steps, "step"),
                           FormatDuration(rank.steps.stages[index].period));
    }
    document.emplace_back(render::Heading{2, title + suffix});
    if (rank.tables.events > 0) AppendParagraph(document, time);
  }
  AppendStageTables(document, rank.tables, stage, options);
}

Json SettingJson(const triage::Setting& setting) {
  return {{"name", setting.name}, {"state", setting.on ? "on" : "off"}, {"evidence", setting.evidence}};
}

Json StagesJson(const triage::RankAnalysis& rank, const TriageOptions& options, JsonFor reader) {
  return JsonArray(rank.tables.stages, [&](const kernels::StageTables& stage) {
    Json json = {{"stage", EnumName(stage.stage)}, {"steps", stage.steps}};
    json.update(
        BudgetJson(rank, stage.outside_steps ? nullptr : triage::FindStage(rank.steps.stages, stage.stage), reader));
    json.update(StageTablesJson(stage, options, reader));
    return json;
  });
}

Json SourcingJson(const kernels::SourceCoverage& sourcing) {
  Json json;
  for (std::size_t i = 0; i < sourcing.sourced.size(); ++i) {
    json[std::string(EnumName(static_cast<timeline::Attribution>(i))) + "_ns"] = sourcing.sourced[i];
  }
  json["none_in_graphs_ns"] = sourcing.unsourced_in_graphs;
  json["with_role_ns"] = sourcing.with_role;
  return json;
}

void AppendStepBudgets(render::Document& document, const triage::RunAnalysis& run, const TriageOptions& options) {
  AppendBudgets(
      document, run,
      options.brief && options.min_share > 0 ? std::max(options.min_share, kBriefPartShare) : options.min_share);
}

void AppendRanksAndStages(render::Document& document, const triage::RunAnalysis& run, const TriageOptions& options) {
  for (std::size_t server = 0; server < run.servers.size(); ++server) AppendRankLines(document, run, server);

  std::multiset<std::pair<std::size_t, timeline::Stage>> stages;  // Each with its server.
  Nanos total = 0;
  for (const std::size_t trace : run.shown) {
    const auto& [identity, rank] = run.traces[trace];
    total += rank.tables.own;
    for (const steps::StageSummary& stage : rank.steps.stages) stages.emplace(identity.server, stage.stage);
  }
  const double brief_rows = options.beside_servers ? kBriefRows / 3 : kBriefRows;
  const std::size_t least_rows = options.beside_servers ? kMinBriefRows - 1 : kMinBriefRows;
  TriageOptions fitted = options;
  fitted.brief = options.brief && options.min_share > 0 && !options.kernel_limit;
  for (const std::size_t trace : run.shown) {
    const auto& [identity, rank] = run.traces[trace];
    for (std::size_t index = 0; index < rank.tables.stages.size(); ++index) {
      const double share = total == 0 ? 1 : Share(rank.tables.stages[index].own, total);
      if (fitted.brief) fitted.kernel_limit = std::max(least_rows, static_cast<std::size_t>(brief_rows * share));
      const bool repeated = stages.count({identity.server, rank.tables.stages[index].stage}) > 1;
      AppendStage(document, rank, index, run.TitleSuffix(trace) + (repeated ? " (" + identity.path + ")" : ""), fitted);
    }
  }
}

ServerDetail ChooseDetail(const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                          const TriageOptions& options) {
  if (options.min_share == 0) return {};
  if (!options.brief) return {.servers = 8, .rows = 8, .notes = 16};
  if (!run.traces.empty()) return {.servers = 1, .rows = 3, .notes = 3};
  return {.servers = 2, .rows = analyses.size() == 1 ? 8U : 4U, .notes = 8};
}

// Returns the model that all servers run, or null. One whose model is not known does not count.
Json CommonModel(const Json& servers) {
  std::set<Json> models;
  for (const Json& server : servers) models.insert(server["model"]);
  models.erase(nullptr);
  return models.size() == 1 ? *models.begin() : Json();
}

}  // namespace

render::Document TriageDocument(const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                                const TriageOptions& options) {
  const bool all = options.min_share == 0;
  render::Document document{render::Heading{1, "Stepscope triage"}};
  if (analyses.empty()) {
    AppendHead(document, run);
    AppendStepBudgets(document, run, options);
  } else {
    AppendSummaries(document, run, analyses, all);
  }
  AppendFindings(document, run, analyses, all);
  const ServerDetail detail = ChooseDetail(run, analyses, options);
  AppendServerNotes(document, run, analyses, detail.notes);
  AppendNotes(document, run.notes);
  AppendServers(document, run, analyses, detail);
  if (run.traces.empty()) return document;
  if (!analyses.empty()) {
    if (run.servers.size() == 1)
      document.emplace_back(
          render::Heading{2, HasSeveralServers(run, analyses) ? "Traces of server " + run.servers[0].name : "Traces"});
    AppendHead(document, run, "Traces of server");
    AppendStepBudgets(document, run, options);
  }
  AppendRequestWaits(document, run, all ? 0 : kShownWaits);
  TriageOptions of_traces = options;
  of_traces.beside_servers = !analyses.empty();
  AppendRanksAndStages(document, run, of_traces);
  return document;
}

Json TriageJson(const triage::RunAnalysis& run, const ServerAnalyses& analyses, const TriageOptions& options,
                JsonFor reader) {
  Json json = RunJson("stepscope.triage/1", run);
  std::vector<findings::Note> notes = ServerNotes(run, analyses);
  notes.insert(notes.end(), run.notes.begin(), run.notes.end());
  json["notes"] = NotesJson(notes);
  json["requests"] = MainRequestsJson(analyses, reader);
  json["servers"] = ServersJson(run, analyses, reader);
  if (!analyses.empty()) json["model"] = CommonModel(json["servers"]);
  json["summary"] = OrNull(JoinSummaries(run, analyses));
  json["findings"] = FindingsJson(run, analyses, reader);
  if (!run.request_waits.empty()) json["request_waits"] = RequestWaitsJson(run, reader);
  json["traces"] = JsonArray(run.traces, [&](const auto& entry) {
    const auto& [identity, rank] = entry;
    Json trace = TraceJson(run, identity, rank);
    trace["attribution"] = SourcingJson(rank.tables.sourcing);
    trace["setup"] = JsonArray(rank.setup.settings, SettingJson);
    trace["stages"] = StagesJson(rank, options, reader);
    return trace;
  });
  return json;
}

}  // namespace stepscope::sections
