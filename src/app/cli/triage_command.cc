// `triage` and `explain` are two reports of the same analysis.
#include <CLI/CLI.hpp>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/input_flags.h"
#include "app/cli/terminal.h"
#include "app/cli/triage_report.h"
#include "base/core/error.h"
#include "report/html/page.h"
#include "trace/runs/step_time.h"

namespace stepscope::cli {

Report TriageReport(const api::Analysis& analysis, const sections::TriageOptions& triage,
                    const sections::ExplainOptions& explain) {
  sections::TriageOptions brief = triage;
  brief.brief = true;
  return {.document = [=, &analysis] { return sections::TriageDocument(analysis.run, analysis.servers, triage); },
          .json = [=, &analysis] { return sections::TriageJson(analysis.run, analysis.servers, triage); },
          .page =
              [=, &analysis] {
                return html::TriagePage(analysis.run, analysis.servers, analysis.details, triage, explain,
                                        triage.min_share);
              },
          .markdown = [=, &analysis] { return sections::TriageDocument(analysis.run, analysis.servers, brief); }};
}

namespace {

struct AnalysisFlags {
  api::AnalysisRequest request;
  sections::TriageOptions triage;
  sections::ExplainOptions explain;
  OutputFlags output;
  double min_share_percent = 1;
};

std::shared_ptr<AnalysisFlags> AddAnalysisFlags(CLI::App& app) {
  auto flags = std::make_shared<AnalysisFlags>();
  api::AnalysisRequest& request = flags->request;
  AddInputFlags(app, request.input);
  app.option_defaults()->group("Analysis");
  app.add_option("--rank", request.rank);
  app.add_option_function<std::string>(
         "--workload",
         [&request](const std::string& text) { request.typical_request = triage::ParseTypicalRequest(text); })
      ->type_name("IN:OUT");
  app.add_option("--benchmark", request.benchmark)->type_name("FILE");
  app.add_option_function<std::string>(
         "--step-time", [&request](const std::string& text) { request.step_time = runs::ParseStepTime(text); })
      ->type_name("TIME");
  app.add_option("--model-config", request.model_config)->type_name("PATH");
  app.add_option("--batch", request.batch)->check(CLI::Range(1, 100'000'000));
  app.add_option("--context", request.context)->check(CLI::Range(1, 100'000'000));
  app.add_option_function<std::string>(
         "--parallel", [&request](const std::string& text) { request.parallel = floors::ParseParallel(text); })
      ->type_name("tp=N,dp=N,ep=N,pp=N");
  app.add_option_function<std::string>(
         "--bandwidth", [&request](const std::string& text) { request.bandwidth = catalog::ParseBandwidth(text); })
      ->type_name("RATE");
  AddOutputFlags(app, flags->output);
  AddMinShareFlag(app, flags->min_share_percent);
  return flags;
}

api::Analysis AnalyseAndWarn(AnalysisFlags& flags) {
  flags.triage.min_share = flags.explain.min_share = flags.min_share_percent / 100;
  flags.request.page = ChosenFormat(flags.output) == "html";
  GrowHeapInLargeSteps();
  api::Analysis analysis = api::Analyse(flags.request, TerminalProgress());
  PrintWarnings(analysis.run.warnings);
  return analysis;
}

Runner DefineTriage(CLI::App& app) {
  const auto flags = AddAnalysisFlags(app);
  app.add_option("--gpu", flags->request.gpu)->type_name("NAME");
  app.option_defaults()->group("Output");
  app.add_option("--kernel-table-limit", flags->triage.kernel_limit)->check(CLI::Range(0, INT32_MAX));
  app.add_option("--overlap-table-limit", flags->triage.overlap_limit)->check(CLI::Range(0, INT32_MAX));
  return [flags](const std::vector<std::string>&) {
    const api::Analysis analysis = AnalyseAndWarn(*flags);
    WriteReport(flags->output, TriageReport(analysis, flags->triage, flags->explain));
    return 0;
  };
}

Runner DefineExplain(CLI::App& app) {
  const auto flags = AddAnalysisFlags(app);
  app.add_option("--only", flags->explain.only)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(sections::ExplainSections()));
  app.add_flag("--why", flags->explain.why);
  return [flags](const std::vector<std::string>&) {
    if (flags->explain.why && ChosenFormat(flags->output) == "html")
      throw InputError("the page does not show --why. Use the text, Markdown or JSON format.");
    const api::Analysis analysis = AnalyseAndWarn(*flags);
    if (analysis.run.traces.empty()) {
      throw InputError(
          "explain breaks down profiler traces, and this input has none. For a log, saved metrics, a history or a "
          "result, run "
          "stepscope triage on it.");
    }
    // Both commands write the same HTML page.
    WriteReport(flags->output, {.document = [&] { return sections::ExplainDocument(analysis.run, flags->explain); },
                                .json = [&] { return sections::ExplainJson(analysis.run, flags->explain); },
                                .page = TriageReport(analysis, flags->triage, flags->explain).page});
    return 0;
  };
}

const bool kTriageRegistered = Register({
    .order = 10,
    .name = "triage",
    .summary = "Show what limits a server and what to fix first, from its log, metrics, requests or traces.",
    .examples = "  stepscope triage server.log\n"
                "  stepscope triage traces/\n"
                "  stepscope triage decode.trace.json.gz --mapping-input eager.trace.json.gz -o report.html",
    .define = DefineTriage,
});

const bool kExplainRegistered = Register({
    .order = 20,
    .name = "explain",
    .summary = "Break traces down by step, idle time, layer, floor, roofline, rank and range.",
    .examples = "  stepscope explain traces/ --only idle,ranks\n"
                "  stepscope explain traces/ --only floor --model-config Qwen/Qwen3-8B --context 2048",
    .define = DefineExplain,
});

}  // namespace
}  // namespace stepscope::cli
