#include "app/api/analyse.h"

#include <utility>

namespace stepscope::api {

Analysis Analyse(const AnalysisRequest& request, Progress& progress) {
  const catalog::Catalog catalog = LoadCatalog(request.input);
  findings::Options options{request.rank, request.workload};
  if (!request.benchmark.empty()) options.benchmark = runs::ReadUnprofiled(request.benchmark);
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
  analysis.run = findings::Conclude(std::move(run), options);
  return analysis;
}

}  // namespace stepscope::api
