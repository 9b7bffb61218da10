#include "cli/triage_flow.h"

#include <memory>

namespace stepscope::cli {
namespace {

std::shared_ptr<const analysis::RunAnalysis> Analyse(const TriageRequest& request) {
  const catalog::Catalog catalog = LoadCatalog(request.input);
  const auto reduce = [&](const timeline::Timeline& timeline) { return analysis::AnalyseRank(timeline, catalog); };
  auto run = std::make_shared<analysis::RunAnalysis>(
      analysis::Conclude(inputs::ReadRun(request.input.request, catalog, reduce), request.rank));
  RefuseToOverwrite(request.output, run->files);
  PrintWarnings(run->warnings);
  return run;
}

}  // namespace

Report TriageReport(const TriageRequest& request) {
  const auto run = Analyse(request);
  report::TriageOptions brief = request.triage;
  brief.brief = true;
  return {.document = [run, options = request.triage] { return report::TriageDocument(*run, options); },
          .json = [run, options = request.triage] { return report::TriageJson(*run, options); },
          .markdown = [run, brief] { return report::TriageDocument(*run, brief); }};
}

Report ExplainReport(const TriageRequest& request) {
  const auto run = Analyse(request);
  return {.document = [run, options = request.explain] { return report::ExplainDocument(*run, options); },
          .json = [run, options = request.explain] { return report::ExplainJson(*run, options); }};
}

}  // namespace stepscope::cli
