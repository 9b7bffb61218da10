#include "app/cli/triage_flow.h"

#include <memory>

#include "report/html/page.h"

namespace stepscope::cli {
namespace {

struct Analysed {
  findings::RunAnalysis run;
  std::vector<html::Detail> details;  // One for each of run.traces; empty ones unless a page is wanted.
};

std::shared_ptr<const Analysed> Analyse(const TriageRequest& request) {
  const catalog::Catalog catalog = LoadCatalog(request.input);
  auto read = runs::ReadRun(request.input.request, catalog, [&](const timeline::Timeline& timeline) {
    return std::pair(findings::AnalyseRank(timeline, catalog),
                     request.page ? html::MakeDetail(timeline) : html::Detail{});
  });
  runs::Run<findings::RankAnalysis> run{std::move(static_cast<runs::RunFacts&>(read))};
  auto result = std::make_shared<Analysed>();
  for (auto& [identity, reduced] : read.traces) {
    run.traces.emplace_back(std::move(identity), std::move(reduced.first));
    result->details.push_back(std::move(reduced.second));
  }
  result->run = findings::Conclude(std::move(run), request.rank);
  RefuseToOverwrite(request.output, result->run.files);
  PrintWarnings(result->run.warnings);
  return result;
}

// Triage and explain share one page. It holds every row, so that a search finds the small ones too.
Json PageOf(const Analysed& analysed, TriageRequest request, double min_share) {
  const findings::RunAnalysis& run = analysed.run;
  std::vector<html::PageTrace> traces;
  for (std::size_t i = 0; i < run.traces.size(); ++i) {
    const runs::Identity& identity = run.traces[i].first;
    traces.push_back({.detail = &analysed.details[i], .rank = identity.rank, .recording = identity.recording});
  }
  for (const std::size_t i : run.shown) traces[i].shown = true;
  request.triage.min_share = request.explain.min_share = 0;
  return html::TracePage(sections::TriageJson(run, request.triage), sections::ExplainJson(run, request.explain),
                         std::move(traces), min_share);
}

}  // namespace

Report TriageReport(const TriageRequest& request) {
  const auto analysed = Analyse(request);
  sections::TriageOptions brief = request.triage;
  brief.brief = true;
  return {.document = [analysed, options = request.triage] { return sections::TriageDocument(analysed->run, options); },
          .json = [analysed, options = request.triage] { return sections::TriageJson(analysed->run, options); },
          .page = [analysed, request] { return PageOf(*analysed, request, request.triage.min_share); },
          .markdown = [analysed, brief] { return sections::TriageDocument(analysed->run, brief); }};
}

Report ExplainReport(const TriageRequest& request) {
  const auto analysed = Analyse(request);
  return {
      .document = [analysed, options = request.explain] { return sections::ExplainDocument(analysed->run, options); },
      .json = [analysed, options = request.explain] { return sections::ExplainJson(analysed->run, options); },
      .page = [analysed, request] { return PageOf(*analysed, request, request.explain.min_share); }};
}

}  // namespace stepscope::cli
