#include "app/cli/triage_flow.h"

#include <memory>

#include "app/cli/input_flags.h"
#include "app/cli/terminal.h"
#include "report/html/page.h"

namespace stepscope::cli {
namespace {

std::shared_ptr<const api::Analysis> AnalyseAndWarn(const TriageRequest& request) {
  GrowHeapInLargeSteps();
  auto analysis = std::make_shared<const api::Analysis>(api::Analyse(request, TerminalProgress()));
  PrintWarnings(analysis->run.warnings);
  return analysis;
}

}  // namespace

Report TriageReport(const TriageRequest& request) {
  const auto analysis = AnalyseAndWarn(request);
  sections::TriageOptions brief = request.triage;
  brief.brief = true;
  return {.document = [analysis, options = request.triage] { return sections::TriageDocument(analysis->run, options); },
          .json = [analysis, options = request.triage] { return sections::TriageJson(analysis->run, options); },
          .page =
              [analysis, request] {
                return html::TracePage(analysis->run, analysis->details, request.triage, request.explain,
                                       request.triage.min_share);
              },
          .markdown = [analysis, brief] { return sections::TriageDocument(analysis->run, brief); }};
}

Report ExplainReport(const TriageRequest& request) {
  const auto analysis = AnalyseAndWarn(request);
  return {
      .document = [analysis, options = request.explain] { return sections::ExplainDocument(analysis->run, options); },
      .json = [analysis, options = request.explain] { return sections::ExplainJson(analysis->run, options); },
      .page =
          [analysis, request] {
            return html::TracePage(analysis->run, analysis->details, request.triage, request.explain,
                                   request.explain.min_share);
          }};
}

}  // namespace stepscope::cli
