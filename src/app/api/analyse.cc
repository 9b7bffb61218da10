#include "app/api/analyse.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "app/api/evidence.h"
#include "app/api/evidence_floors.h"
#include "app/api/evidence_traces.h"
#include "app/api/profiled_requests.h"
#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::api {
namespace {

class Analyser {
 public:
  Analyser(const AnalysisRequest& request, Progress& progress) : request_(request), progress_(progress) {
    if (!request.benchmark.empty()) options_.benchmark = runs::ReadUnprofiled(request.benchmark);
    options_.step_time = request.step_time;
    options_.parallel = request.parallel;
    if (request.bandwidth) catalog_.SetBandwidth(*request.bandwidth);
    if (!request.gpu.empty()) gpu_ = catalog::GpuNamed(catalog_.entries().gpus, request.gpu);
  }

  // Replaces the temporary folder of an unpacked archive by the archive's name in everything that the user sees.
  Analysis Run() {
    try {
      ReadAndAnalyse();
    } catch (const InputError& error) {
      throw InputError(archives_.RestoreNames(error.what()));
    }
    for (Warning& warning : analysis_.run.warnings) warning.message = archives_.RestoreNames(warning.message);
    if (request_.input.request.strict) runs::ThrowIfDamaged(analysis_.run.warnings);
    return std::move(analysis_);
  }

 private:
  void ReadAndAnalyse() {
    const std::vector<std::string>& paths = request_.input.request.paths;
    Warnings warnings;
    SortedInputs inputs = SortInputs(paths, archives_, progress_, warnings);
    runs::Run<triage::RankAnalysis> run;
    if (!inputs.traces.empty() || paths.empty()) run = ReadTraces(inputs.traces);
    std::vector<runs::Identity> traces;
    traces.reserve(run.traces.size());
    for (const auto& [identity, rank] : run.traces) traces.push_back(identity);

    DropFilesOfOtherRuns(traces, archives_, inputs);
    std::vector<servers::Evidence> evidence = ReadEvidenceFiles(inputs, archives_, progress_, warnings);
    if (traces.empty() && evidence.empty()) {
      const auto unread = std::ranges::find(warnings, "unreadable_file", &Warning::code);
      if (unread != warnings.end()) throw InputError(unread->message);
    }
    if (traces.empty() && evidence.empty()) {
      throw InputError(
          fmt::format("{} holds no trace, and no log of a server. Pass what the server itself printed, or "
                      "a result of `stepscope bench` that has its requests.",
                      Join(paths, ", ")));
    }
    for (servers::Evidence& each : evidence) {
      FindLoggedModelConfig(each);
      if (auto& config = each.server.model_config) config->path = archives_.RestoreNames(config->path);
    }
    JoinToTracedServers(traces, archives_, run, evidence);
    std::ranges::move(warnings, std::back_inserter(run.warnings));
    if (traces.empty()) {
      analysis_.run.warnings = std::move(run.warnings);
      if (request_.step_time || !request_.benchmark.empty()) {
        analysis_.run.notes.push_back(
            {"unprofiled_mismatch", fmt::format("{} was not used, because the input has no trace.",
                                                request_.step_time ? "--step-time" : "--benchmark")});
      }
    } else {
      analysis_.run = triage::AnalyseRun(std::move(run), options_);
      for (const ProfiledRequests& read : ReadProfiledRequests(traces, inputs, archives_, analysis_.run.warnings))
        triage::AddLongestWaits(read.traces, read.load, analysis_.run);
    }
    AnalyseServers(std::move(evidence));
  }

  runs::Run<triage::RankAnalysis> ReadTraces(const std::vector<std::string>& paths) {
    runs::Request reading = request_.input.request;
    reading.paths = paths;
    reading.archives = &archives_;
    reading.finds_model_config = reading.reads_all_servers = true;
    auto read = runs::ReadRun(reading, catalog_, progress_, [&](const timeline::Timeline& timeline) {
      return std::pair(triage::AnalyseRank(timeline, catalog_),
                       request_.page ? html::MakeDetail(timeline) : html::Detail{});
    });
    runs::Run<triage::RankAnalysis> run{std::move(static_cast<runs::RunFacts&>(read))};
    for (auto& [identity, result] : read.traces) {
      run.traces.emplace_back(std::move(identity), std::move(result.first));
      analysis_.details.push_back(std::move(result.second));
    }
    return run;
  }

  // A trace knows its GPU best, and a log's name for one may fit several.
  std::optional<catalog::Gpu> GpuOf(const deployment::Server& server) const {
    for (const auto& [identity, rank] : analysis_.run.traces) {
      if (analysis_.run.servers[identity.server].name == server.name && rank.roofline.gpu) return rank.roofline.gpu;
    }
    if (gpu_ || server.on_cpu) return server.on_cpu ? std::nullopt : gpu_;
    const catalog::Gpu* logged = catalog_.FindGpu({server.gpu});
    return logged != nullptr ? std::optional(*logged) : std::nullopt;
  }

  void AnalyseServers(std::vector<servers::Evidence> evidence) {
    const bool has_one_model = std::ranges::all_of(
        evidence, [&](const servers::Evidence& each) { return each.server.model == evidence[0].server.model; });
    for (servers::Evidence& each : evidence) {
      for (servers::Source& source : each.sources) source.path = archives_.RestoreNames(source.path);
      const std::optional<catalog::Gpu> gpu = GpuOf(each.server);
      if (gpu && gpu->name != catalog::kUnlistedGpu) each.server.gpu = gpu->name;
      servers::Analysis& server = analysis_.servers.emplace_back(servers::Analyse(std::move(each)));
      const bool uses_given = has_one_model || !server.evidence.server.model_config;
      AddFloors(uses_given ? options_.model : std::nullopt, gpu, request_.parallel, server);
    }
  }

  const AnalysisRequest& request_;
  Progress& progress_;
  catalog::Catalog catalog_ = LoadCatalog(request_.input);
  triage::Options options_{.rank = request_.rank,
                           .typical_request = request_.typical_request,
                           .model = LoadModelConfig(request_.model_config),
                           .batch = request_.batch,
                           .context = request_.context};
  std::optional<catalog::Gpu> gpu_;
  runs::Archives archives_{progress_, {}, IsEvidenceMember};
  Analysis analysis_;
};

}  // namespace

std::optional<llm::Config> LoadModelConfig(const std::string& name) {
  if (name.empty()) return std::nullopt;
  const std::optional<llm::ConfigFiles> files = llm::FindConfig(name);
  if (files) return llm::ParseConfig(*files);
  throw InputError(fmt::format(
      "--model-config {} is not a .json or .gguf file, a model's folder, or a model in the local Hugging Face cache. "
      "Stepscope does not download it, so save the model's config.json and pass that file.",
      name));
}

Analysis Analyse(const AnalysisRequest& request, Progress& progress) { return Analyser(request, progress).Run(); }

}  // namespace stepscope::api
