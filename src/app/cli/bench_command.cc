#include <CLI/CLI.hpp>
#include <cstdlib>
#include <memory>

#include "app/api/trace_formats.h"
#include "app/cli/command.h"
#include "app/cli/load_flags.h"
#include "app/cli/serving_flags.h"
#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "base/core/text.h"
#include "base/os/interrupt.h"
#include "serving/bench/checks.h"

namespace stepscope::cli {
namespace {

struct BenchFlags {
  ServerFlags server;
  LoadFlags load;
  profile::ProfileOptions options{.workload = profile::Workload::kBench, .profiler = {.num_steps = 0}};
  bool profile = false;
  OutputFlags output;
};

void ShowBenchmark(const bench::BenchResult& result, const OutputFlags& output) {
  if (result.runs.empty()) return;
  WriteReport(output, BenchReport(result));
  for (const std::filesystem::path& file : result.files) {
    if (std::filesystem::exists(file)) PrintNote("results are in " + file.string());
  }
}

void RunPlainBenchmark(const profile::ProfileOptions& options, const OutputFlags& output) {
  bench::Benchmark benchmark(options.bench);
  server::Server server(options.connection, TerminalProgress());
  server.WaitUntilReady();
  try {
    benchmark.Run(server);
  } catch (const Error&) {
    ShowBenchmark(benchmark.result(), output);  // The runs that were made.
    throw;
  }
  ShowBenchmark(benchmark.result(), output);
  bench::RequireMostRequests(benchmark.result());
}

void RunProfiledBenchmark(profile::ProfileOptions options, const OutputFlags& output) {
  // As in SGLang's client.
  if (options.profiler.by_stage && options.profiler.num_steps == 0)
    options.profiler.num_steps = profile::ProfilerOptions().num_steps;
  if (const char* folder = std::getenv("SGLANG_TORCH_PROFILER_DIR"); folder != nullptr && options.output_dir.empty()) {
    options.output_dir = folder;
  }
  const profile::Profile profile = profile::RunProfile(std::move(options), api::TraceFormats(), TerminalProgress());
  PrintTraceFiles(profile, output);
  ShowBenchmark(*profile.benchmark, output);
  if (!profile.problem.empty()) throw EnvironmentError("the capture is incomplete: " + profile.problem);
  PrintNote("next: stepscope triage " + ShellQuote(profile.folder.string()));
  bench::RequireMostRequests(*profile.benchmark);
}

Runner DefineBench(CLI::App& app) {
  const auto flags = std::make_shared<BenchFlags>();
  AddOutputFlags(app, flags->output);
  AddServerFlags(app, flags->server);
  AddLoadFlags(app, flags->load);
  app.add_flag("--profile", flags->profile, "Capture traces of the load too")->group("Profiler");
  AddCaptureFlags(app, flags->options);
  return [&app, flags](const std::vector<std::string>&) {
    const os::InterruptScope interrupts(TerminalProgress());
    RequireWritable(flags->output);
    flags->options.bench = ResolveLoad(app, flags->load, flags->server);
    flags->options.connection = flags->server.Resolved(/*or_default=*/true);
    flags->profile ? RunProfiledBenchmark(flags->options, flags->output)
                   : RunPlainBenchmark(flags->options, flags->output);
    return 0;
  };
}

const bool kBenchRegistered = Register({
    .order = 60,
    .name = "bench",
    .summary = "Load a server, and measure its latency and throughput",
    .examples =
        "  stepscope bench --url http://127.0.0.1:30000 --num-prompts 200 --max-concurrency 1,8,64\n"
        "  stepscope bench --dataset-name generated-shared-prefix --request-rate 2,4,8 --goodput ttft:500 tpot:50\n"
        "  stepscope bench --port 8000 --random-input 4096 --random-output 128 --profile",
    .define = DefineBench,
});

}  // namespace
}  // namespace stepscope::cli
