#include "app/api/analyse.h"

#include <fmt/core.h>

#include <utility>

#include "base/core/error.h"

namespace stepscope::api {

std::optional<llm::Config> LoadModelConfig(const std::string& name) {
  if (name.empty()) return std::nullopt;
  const std::optional<llm::ConfigFiles> files = llm::FindConfig(name);
  if (files) return llm::ParseConfig(*files);
  throw InputError(fmt::format(
      "--model-config {} is not a .json file, a folder with a config.json, or a model in the local Hugging Face cache. "
      "Stepscope does not download it, so save the model's config.json and pass that file.",
      name));
}

Analysis Analyse(const AnalysisRequest& request, Progress& progress) {
  const catalog::Catalog catalog = LoadCatalog(request.input);
  triage::Options options{.rank = request.rank,
                          .typical_request = request.typical_request,
                          .batch = request.batch,
                          .context = request.context};
  options.model = LoadModelConfig(request.model_config);
  if (!request.benchmark.empty()) options.benchmark = runs::ReadUnprofiled(request.benchmark);
  runs::Request reading = request.input.request;
  reading.finds_model_config = reading.reads_all_servers = true;
  auto read = runs::ReadRun(reading, catalog, progress, [&](const timeline::Timeline& timeline) {
    return std::pair(triage::AnalyseRank(timeline, catalog),
                     request.page ? html::MakeDetail(timeline) : html::Detail{});
  });
  runs::Run<triage::RankAnalysis> run{std::move(static_cast<runs::RunFacts&>(read))};
  Analysis analysis;
  for (auto& [identity, result] : read.traces) {
    run.traces.emplace_back(std::move(identity), std::move(result.first));
    analysis.details.push_back(std::move(result.second));
  }
  analysis.run = triage::AnalyseRun(std::move(run), options);
  if (reading.strict) runs::ThrowIfDamaged(analysis.run.warnings);
  return analysis;
}

}  // namespace stepscope::api
