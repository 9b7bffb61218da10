#include "app/api/analyse.h"

#include <utility>

#include "report/html/page.h"

namespace stepscope::api {

Analysis Analyse(const AnalysisRequest& request, Progress& progress) {
  const catalog::Catalog catalog = LoadCatalog(request.input);
  auto read = runs::ReadRun(request.input.request, catalog, progress, [&](const timeline::Timeline& timeline) {
    return std::pair(findings::AnalyseRank(timeline, catalog),
                     request.page ? html::MakeDetail(timeline) : html::Detail{});
  });
  runs::Run<findings::RankAnalysis> run{std::move(static_cast<runs::RunFacts&>(read))};
  Analysis analysis;
  for (auto& [identity, result] : read.traces) {
    run.traces.emplace_back(std::move(identity), std::move(result.first));
    analysis.details.push_back(std::move(result.second));
  }
  analysis.run = findings::Conclude(std::move(run), request.rank);
  return analysis;
}

Json PageOf(const Analysis& analysis, sections::TriageOptions triage, sections::ExplainOptions explain,
            double min_share) {
  const findings::RunAnalysis& run = analysis.run;
  std::vector<html::PageTrace> traces;
  for (std::size_t i = 0; i < run.traces.size(); ++i) {
    const runs::Identity& identity = run.traces[i].first;
    traces.push_back({.detail = &analysis.details[i], .rank = identity.rank, .recording = identity.recording});
  }
  for (const std::size_t i : run.shown) traces[i].shown = true;
  triage.min_share = explain.min_share = 0;
  return html::TracePage(sections::TriageJson(run, triage), sections::ExplainJson(run, explain), std::move(traces),
                         min_share);
}

}  // namespace stepscope::api
