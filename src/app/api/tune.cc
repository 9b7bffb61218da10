#include "app/api/tune.h"

#include "app/api/analyse.h"
#include "app/api/compare.h"
#include "app/api/trace_formats.h"
#include "base/core/error.h"
#include "base/core/files.h"
#include "monitor/sensors/amd_sensor.h"
#include "monitor/sensors/nvml_sensor.h"
#include "report/html/page.h"
#include "report/sections/diff_report.h"
#include "serving/tune/tune.h"

namespace stepscope::api {
namespace {

std::vector<tune::Candidate> CandidatesFromFindings(const profile::Profile& profile, Progress& progress) {
  AnalysisRequest request;
  request.input.request.paths.assign(profile.traces.begin(), profile.traces.end());
  const Analysis analysis = Analyse(request, progress);
  std::vector<tune::Candidate> candidates;
  for (const findings::Finding& each : analysis.run.findings) {
    if (!each.change.empty())
      candidates.push_back({each.change, tune::Source::kFinding, each.title, each.gain, each.may_cost_accuracy});
  }
  return candidates;
}

double GpuMemoryUsed() {
  static sensors::NvmlSensor nvml;
  double bytes = 0;
  for (const sensors::Report& report : {nvml.Read({}, metrics::Now()), sensors::ReadAmdGpus()}) {
    for (const metrics::Sample& sample : report.samples)
      bytes += sample.name == "gpu_memory_used_bytes" ? sample.values[0] : 0;
  }
  return bytes;
}

tune::Dependencies TuneDependencies(Progress& progress) {
  return {TraceFormats(), [&](const profile::Profile& each) { return CandidatesFromFindings(each, progress); },
          GpuMemoryUsed};
}

diff::Both<std::string> ProfilePaths(const tune::Result& search) { return {search.profiles[0], search.profiles[1]}; }

}  // namespace

tune::Plan PlanTune(const tune::TuneOptions& options, Progress& progress) {
  return tune::PlanSearch(options, TuneDependencies(progress), progress);
}

TuneResult Tune(const tune::TuneOptions& options, Progress& progress) {
  TuneResult result{tune::RunSearch(options, TuneDependencies(progress), progress)};
  tune::Result& search = result.search;
  try {
    if (!search.profiles.empty()) result.trace_diff = Compare({.paths = ProfilePaths(search)}, progress);
  } catch (const InputError& error) {
    search.warnings.push_back({"profile_failed", std::string("the traces could not be compared: ") + error.what()});
  }
  WriteFileAtomically(search.folder / "report.md", render::ToMarkdown(ToDocument(result)));
  WriteFileAtomically(search.folder / "report.json", DumpJson(ToJson(result)) + '\n');
  WriteFileAtomically(search.folder / "report.html", html::ToHtml(ToJson(result, render::JsonFor::kPage)));
  return result;
}

Json ToJson(const TuneResult& result, render::JsonFor reader) {
  Json json = tune::ToJson(result.search, reader);
  json["trace_diff"] =
      result.trace_diff ? sections::ToJson(*result.trace_diff, ProfilePaths(result.search), reader) : Json();
  return json;
}

render::Document ToDocument(const TuneResult& result) {
  render::Document document = tune::ToDocument(result.search);
  if (!result.trace_diff) return document;
  document.emplace_back(render::Heading{2, "What changed in the steps"});
  for (const diff::StageChange& stage : result.trace_diff->stages)
    document.emplace_back(render::Paragraph{sections::Headline(stage)});
  const diff::Both<std::string> paths = ProfilePaths(result.search);
  document.emplace_back(render::Code{server::ShellLine({"stepscope", "diff", paths.before, paths.after})});
  return document;
}

}  // namespace stepscope::api
