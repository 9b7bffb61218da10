#include "app/api/evidence_traces.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "app/api/evidence.h"
#include "base/core/statistics.h"

namespace stepscope::api {
namespace {

namespace fs = std::filesystem;
using servers::Evidence;

// Traces are known by their names within archives, so other paths are compared in that form.
fs::path ShownFolder(const fs::path& folder, const runs::Archives& archives) {
  return folder.empty() ? folder : FolderOf(archives.RestoreNames(folder / "file"));
}

bool MayBeTracedServer(const deployment::Server& logged, const runs::Server& traced, const std::string& engine) {
  const auto is_traced_model = [&](const auto& setting) { return setting.second == traced.model; };
  const bool is_split =
      logged.role > deployment::ServerRole::kUnified || traced.role > deployment::ServerRole::kUnified;
  return (logged.engine == nullptr || engine.empty() || logged.engine->id == engine) &&
         (logged.model.empty() || traced.model.empty() || logged.model == traced.model ||
          std::ranges::any_of(logged.settings.values, is_traced_model)) &&
         (!logged.role || !traced.role || !is_split || logged.role == traced.role);
}

std::vector<runs::LoggedStep> LoggedSteps(const Evidence& evidence) {
  // With fewer samples, one that ran under the profiler could be the median.
  constexpr std::int64_t kMinSamples = 3;
  std::vector<runs::LoggedStep> steps;
  for (const auto& [key, cell] : evidence.timeline.steps().cells()) {
    if (cell.samples < kMinSamples) continue;
    steps.push_back({.batch = key.first,
                     .context = cell.context_sum / static_cast<double>(cell.samples),
                     .step = Scaled(kSecond, Median(cell.seconds))});
  }
  return steps;
}

void JoinServer(Evidence& evidence, const runs::Identity& trace, const runs::Archives& archives, runs::Server& traced) {
  deployment::Server& logged = evidence.server;
  logged.name = traced.name;
  if (logged.gpu.empty()) logged.gpu = trace.device;
  if (traced.model_config) logged.model_config = traced.model_config;
  const servers::Source& source = evidence.sources.front();
  if (source.kind != servers::Source::Kind::kLog) return;
  traced.log = fs::path(archives.RestoreNames(source.path)).filename();
  traced.logged_steps = LoggedSteps(evidence);
  traced.logged_tokens_per_step = std::max(1.0, evidence.timeline.Total().accept_length.mean());
  if (traced.settings.values.empty() && !logged.settings.values.empty()) {
    traced.settings = logged.settings;
    traced.settings_file = traced.log;
    if (!logged.version.empty()) traced.settings.values.try_emplace("version", logged.version);
  }
  if (traced.model.empty()) traced.model = logged.model;
  if (!traced.model_config) traced.model_config = logged.model_config;
}

}  // namespace

void DropFilesOfOtherRuns(const std::vector<runs::Identity>& traces, const runs::Archives& archives,
                          SortedInputs& inputs) {
  std::erase_if(inputs.files, [&](const EvidenceFile& file) {
    const fs::path folder = FolderOf(file.path()), shown = ShownFolder(folder, archives);
    return !file.named && file.kind != servers::Source::Kind::kHistory &&
           std::ranges::any_of(inputs.trace_folders, [&](const fs::path& each) { return IsWithin(each, folder); }) &&
           std::ranges::none_of(traces,
                                [&](const runs::Identity& trace) { return IsWithin(FolderOf(trace.path), shown); });
  });
}

void JoinToTracedServers(const std::vector<runs::Identity>& traces, const runs::Archives& archives, runs::RunFacts& run,
                         std::vector<Evidence>& evidence) {
  // For each entry of the evidence, these are the first traces of the servers that would choose it.
  std::map<std::size_t, std::vector<const runs::Identity*>> wanted_by;
  std::set<std::string> names;
  for (std::size_t server = 0; server < run.servers.size(); ++server) {
    names.insert(run.servers[server].name);
    const auto trace = std::ranges::find(traces, server, &runs::Identity::server);
    if (trace == traces.end()) continue;
    // A log or a page comes before mere requests, which give the traces nothing.
    std::map<std::pair<bool, std::size_t>, std::vector<std::size_t>> by_nearness;
    for (std::size_t i = 0; i < evidence.size(); ++i) {
      const servers::Source& source = evidence[i].sources.front();
      if (source.kind == servers::Source::Kind::kHistory || evidence[i].synthetic ||
          !MayBeTracedServer(evidence[i].server, run.servers[server], trace->engine))
        continue;
      const fs::path folder = ShownFolder(FolderOf(source.path), archives);
      const bool is_log_or_page =
          source.kind == servers::Source::Kind::kLog || source.kind == servers::Source::Kind::kMetrics;
      by_nearness[{is_log_or_page, IsWithin(FolderOf(trace->path), folder) ? folder.native().size() : 0}].push_back(i);
    }
    if (!by_nearness.empty() && by_nearness.rbegin()->second.size() == 1)
      wanted_by[by_nearness.rbegin()->second[0]].push_back(&*trace);
  }
  std::vector<Evidence*> others;
  for (std::size_t i = 0; i < evidence.size(); ++i) {
    std::vector<const runs::Identity*>& wanting = wanted_by[i];
    const fs::path folder = ShownFolder(FolderOf(evidence[i].sources.front().path), archives);
    if (wanting.size() > 1)
      std::erase_if(wanting, [&](const runs::Identity* trace) { return !IsWithin(FolderOf(trace->path), folder); });
    if (wanting.size() == 1) {
      JoinServer(evidence[i], *wanting[0], archives, run.servers[wanting[0]->server]);
    } else {
      others.push_back(&evidence[i]);
    }
  }
  MakeNamesDistinct(others, names);
}

}  // namespace stepscope::api
