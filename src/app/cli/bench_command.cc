#include <CLI/CLI.hpp>
#include <cstdlib>
#include <memory>

#include "app/api/bench.h"
#include "app/cli/command.h"
#include "app/cli/flags.h"
#include "app/cli/load_flags.h"
#include "app/cli/serving_flags.h"
#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "base/core/text.h"
#include "base/os/interrupt.h"
#include "serving/bench/bench_formats.h"
#include "serving/bench/bench_page.h"
#include "serving/bench/bench_report.h"

namespace stepscope::cli {
namespace {

struct BenchFlags {
  ServerFlags server;
  LoadFlags load;
  profile::ProfileOptions options{.profiler = {.num_steps = 0}};
  bool profile = false;
  OutputFlags output;
};

// Applies the defaults of SGLang's client.
profile::ProfileOptions WithSglangDefaults(profile::ProfileOptions options) {
  if (options.profiler.by_stage && options.profiler.num_steps == 0)
    options.profiler.num_steps = profile::ProfilerOptions().num_steps;
  if (const char* folder = std::getenv("SGLANG_TORCH_PROFILER_DIR"); folder != nullptr && options.output_dir.empty())
    options.output_dir = folder;
  return options;
}

int RunBench(const CLI::App& app, BenchFlags& flags) {
  const os::InterruptScope interrupts(TerminalProgress());
  RequireWritable(flags.output);
  api::BenchRequest request{.options = ResolveLoad(app, flags.load, flags.server)};
  if (request.options.min_attainment && request.options.summary_options.limits_ms.empty())
    throw InputError("--min-attainment needs SLOs. Give them in milliseconds, such as --goodput ttft:500 tpot:50.");
  request.connection = flags.server.Resolved(/*or_default=*/true);  // ResolveLoad() may have changed the default port.
  if (flags.profile) request.profile = WithSglangDefaults(flags.options);
  const api::BenchOutcome outcome = api::Bench(request, TerminalProgress());

  if (outcome.profile) PrintTraceFiles(*outcome.profile, flags.output);
  if (const bench::BenchResult& result = outcome.result; !result.runs.empty()) {
    WriteReport(flags.output, {.document = [&] { return bench::ToDocument(result); },
                               .json = [&] { return bench::ToJson(result); },
                               .page = [&] { return bench::ToPage(result); }});
    for (const std::filesystem::path& file : result.files) {
      if (std::filesystem::exists(file)) PrintNote("results are in " + file.string());
    }
  }
  if (outcome.profile && outcome.profile->problem.empty())
    PrintNote("next: stepscope triage " + ShellQuote(outcome.profile->folder.string()));
  if (outcome.error) throw Error(*outcome.error);
  return 0;
}

Runner DefineBench(CLI::App& app) {
  const auto flags = std::make_shared<BenchFlags>();
  AddOutputFlags(app, flags->output);
  AddServerFlags(app, flags->server);
  AddLoadFlags(app, flags->load);
  AddNumber(app, "--min-attainment", flags->load.options.min_attainment, 0, 1)->type_name("SHARE")->take_last();
  app.add_flag("--profile", flags->profile)->group("Profiler");
  AddCaptureFlags(app, flags->options);
  return [&app, flags](const std::vector<std::string>&) { return RunBench(app, *flags); };
}

const bool kBenchRegistered = Register({
    .order = 60,
    .name = "bench",
    .summary = "Measure a server's latency and throughput, and explain its slow requests.",
    .examples =
        "  stepscope bench --url http://127.0.0.1:30000 --num-prompts 200 --max-concurrency 1,8,64\n"
        "  stepscope bench --port 8000 --request-rate 2,4,8 --goodput ttft:500 tpot:50\n"
        "  stepscope bench --mix 0.9:128:64,0.1:4000:64 --request-rate 4 --goodput ttft:500 --min-attainment 0.99",
    .define = DefineBench,
});

}  // namespace
}  // namespace stepscope::cli
