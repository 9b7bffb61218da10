// `triage` and `explain`: two reports of one analysis.
#include <CLI/CLI.hpp>

#include <memory>

#include "app/cli/command.h"
#include "app/cli/input_flags.h"
#include "app/cli/triage_flow.h"

namespace stepscope::cli {
namespace {

struct AnalysisFlags {
  TriageRequest request;
  OutputFlags output;
  double min_share_percent = 1;
};

Runner DefineAnalysis(CLI::App& app, const std::shared_ptr<AnalysisFlags>& flags,
                      Report (*make)(const TriageRequest&)) {
  AddInputFlags(app, flags->request.input);
  AddOutputFlags(app, flags->output);
  AddMinShareFlag(app, flags->min_share_percent);
  app.add_option_function<int>(
      "--rank", [flags](int rank) { flags->request.rank = rank; },
      "The rank to show; JSON has all. Default: the lowest");
  app.add_option_function<std::string>(
         "--workload", [flags](const std::string& text) { flags->request.workload = triage::ParseWorkload(text); },
         "Tokens in and out of a typical request, to rank findings by. Default: 1024:1024")
      ->type_name("IN:OUT");
  app.add_option("--benchmark", flags->request.benchmark,
                 "An unprofiled result for the same load: ours, SGLang's or vLLM's")
      ->type_name("FILE");
  AddModelConfigFlag(app, flags->request.model_config);
  const auto add_length = [&](const char* name, std::optional<std::int64_t>& length, const char* help) {
    app.add_option_function<int>(
           name, [&length](int count) { length = count; }, help)
        ->type_name("N")
        ->check(CLI::Range(1, 100'000'000).description(""));
  };
  add_length("--batch", flags->request.batch, "Requests in a rank's decode step, where the trace does not say");
  add_length("--context", flags->request.context, "Their mean length in tokens, likewise");
  return [flags, make](const std::vector<std::string>&) {
    TriageRequest& request = flags->request;
    request.triage.min_share = request.explain.min_share = flags->min_share_percent / 100;
    request.page = ChosenFormat(flags->output) == "html";
    WriteReport(flags->output, make(request));
    return 0;
  };
}

Runner DefineTriage(CLI::App& app) {
  const auto flags = std::make_shared<AnalysisFlags>();
  Runner runner = DefineAnalysis(app, flags, TriageReport);
  const auto add_limit = [&](const char* name, std::optional<std::size_t>& limit) {
    app.add_option_function<int>(
           name, [&limit](int rows) { limit = rows; }, "Rows for each stage; 0 is all")
        ->type_name("ROWS")
        ->check(CLI::Range(0, INT32_MAX).description(""));
  };
  add_limit("--kernel-table-limit", flags->request.triage.kernel_limit);
  add_limit("--overlap-table-limit", flags->request.triage.overlap_limit);
  return runner;
}

Runner DefineExplain(CLI::App& app) {
  const auto flags = std::make_shared<AnalysisFlags>();
  Runner runner = DefineAnalysis(app, flags, ExplainReport);
  app.add_option("--only", flags->request.explain.only, "These sections, separated by commas")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(sections::ExplainSections()));
  return runner;
}

const bool kTriageRegistered = Register({
    .order = 10,
    .name = "triage",
    .summary = "Where a step's time goes and what to fix first, then the kernel tables",
    .examples = "  stepscope triage traces/\n"
                "  stepscope triage traces/ --benchmark unprofiled.jsonl\n"
                "  stepscope triage decode.trace.json.gz --mapping-input eager.trace.json.gz\n"
                "  stepscope triage traces/ --rank 3 --min-share 0 -o report.json",
    .define = DefineTriage,
});

const bool kExplainRegistered = Register({
    .order = 20,
    .name = "explain",
    .summary = "Steps, idle time, layers, floor, roofline, ranks and named ranges",
    .examples = "  stepscope explain traces/\n"
                "  stepscope explain traces/ --only idle,ranks\n"
                "  stepscope explain traces/ --only floor --model-config Qwen/Qwen3-8B --context 2048",
    .define = DefineExplain,
});

}  // namespace
}  // namespace stepscope::cli
