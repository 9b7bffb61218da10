#include <CLI/CLI.hpp>
#include <memory>

#include "app/api/analyse.h"
#include "app/api/compare.h"
#include "app/api/trace_formats.h"
#include "app/cli/command.h"
#include "app/cli/input_flags.h"
#include "app/cli/load_flags.h"
#include "app/cli/terminal.h"
#include "base/os/interrupt.h"
#include "monitor/sensors/amd_sensor.h"
#include "monitor/sensors/nvml_sensor.h"
#include "report/sections/diff_report.h"
#include "serving/tune/tune.h"
#include "serving/tune/tune_report.h"

namespace stepscope::cli {
namespace {

struct TuneFlags {
  ServerFlags server;
  LoadFlags load;
  tune::TuneOptions options;
  accuracy::EvaluationOptions evaluation{.num_questions = 100};
  std::string budget = "1h";
  bool skip_accuracy = false, dry_run = false;
  OutputFlags output;
};

std::vector<tune::Candidate> AdviceFrom(const profile::Profile& profile) {
  api::AnalysisRequest request;
  request.input.request.paths.assign(profile.traces.begin(), profile.traces.end());
  const api::Analysis analysis = api::Analyse(request, TerminalProgress());
  std::vector<tune::Candidate> candidates;
  for (const findings::Finding& finding : analysis.run.findings) {
    if (!finding.change.empty())
      candidates.push_back(
          {finding.change, tune::Source::kFinding, finding.title, finding.gain, finding.may_cost_accuracy});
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

// Those that make one launch's figures differ from another's.
std::vector<std::string> GivenLoadFlags(const CLI::App& app) {
  std::vector<std::string> words;
  for (const CLI::Option* option : app.get_options()) {
    const std::string name = option->get_name();
    const bool shapes_figures =
        option->get_group().starts_with("Benchmark") || option->get_group() == "Accuracy" || name == "--backend";
    if (option->count() == 0 || !shapes_figures || name == "--download") continue;
    words.push_back(name);
    words.insert(words.end(), option->results().begin(), option->results().end());
  }
  return words;
}

tune::TuneOptions TuneOptionsFrom(const CLI::App& app, const TuneFlags& flags,
                                  const std::vector<std::string>& command) {
  if (command.empty())
    throw InputError("give the server's launch line after \"--\", such as `stepscope tune -- sglang serve ...`.");
  for (const char* name : {"--repeat", "--output-file", "--save-result"}) {
    if (app.count(name) > 0)
      PrintWarning(std::string(name) +
                   " is not used: tune repeats launches itself, and keeps each one's results in its folder.");
  }
  tune::TuneOptions options = flags.options;
  ServerFlags server = flags.server;
  options.command = command;
  options.bench = ResolveLoad(app, flags.load, server);
  options.connection = flags.server.Resolved(/*or_default=*/false);
  options.sizes_runs = app.count("--num-prompts") == 0;
  if (!flags.skip_accuracy) options.evaluation = flags.evaluation;
  options.budget = ParseDuration(flags.budget, "--budget");
  if (options.budget == 0) throw InputError("--budget is 0. Give the search some time, such as 1h.");
  options.load_flags = GivenLoadFlags(app);
  return options;
}

// The traces of the baseline and the winner, where both were taken.
std::optional<diff::Result> ExplainGain(tune::Result& result) {
  if (result.profiles.empty()) return std::nullopt;
  try {
    return api::Compare({.paths = {result.profiles[0], result.profiles[1]}}, TerminalProgress());
  } catch (const InputError& error) {
    result.warnings.push_back({"profile_failed", std::string("the traces could not be compared: ") + error.what()});
    return std::nullopt;
  }
}

void ShowSearch(tune::Result result, const OutputFlags& output) {
  const std::optional<diff::Result> traces = ExplainGain(result);
  const auto paths =
      traces ? diff::Both<std::string>{result.profiles[0], result.profiles[1]} : diff::Both<std::string>{};
  const auto json_for = [&](sections::JsonFor reader) {
    Json json = tune::ToJson(result);
    json["trace_diff"] = traces ? sections::ToJson(*traces, paths, reader) : Json();
    return json;
  };
  const auto document = [&] {
    render::Document blocks = tune::ToDocument(result);
    if (!traces) return blocks;
    blocks.emplace_back(render::Heading{2, "What changed in the steps"});
    for (const diff::StageChange& stage : traces->stages)
      blocks.emplace_back(render::Paragraph{sections::Headline(stage)});
    blocks.emplace_back(render::Code{server::ShellLine({"stepscope", "diff", paths.before, paths.after})});
    return blocks;
  };
  const Report report{.document = document,
                      .json = [&] { return json_for(sections::JsonFor::kUsers); },
                      .page = [&] { return json_for(sections::JsonFor::kThePage); }};
  PrintWarnings(result.warnings);
  for (const char* name : {"report.md", "report.json", "report.html"})
    WriteReport({.file = result.folder / name}, report);
  WriteReport(output, report);
  PrintNote("the report as a page: " + (result.folder / "report.html").string());
}

int RunTune(const CLI::App& app, const TuneFlags& flags, const std::vector<std::string>& command) {
  RequireWritable(flags.output);
  const tune::TuneOptions options = TuneOptionsFrom(app, flags, command);
  const tune::Helpers helpers{api::TraceFormats(), AdviceFrom, GpuMemoryUsed};
  if (flags.dry_run) {
    const tune::Plan plan = tune::PlanSearch(options, helpers, TerminalProgress());
    PrintWarnings(plan.warnings);
    WriteReport(flags.output, {.document = [&] { return ToDocument(plan); }, .json = [&] { return ToJson(plan); }});
    return 0;
  }
  const auto search = [&] {
    const os::InterruptScope interrupts(TerminalProgress());
    return tune::RunSearch(options, helpers, TerminalProgress());
  };
  ShowSearch(search(), flags.output);
  return 0;
}

Runner DefineTune(CLI::App& app) {
  const auto flags = std::make_shared<TuneFlags>();
  tune::TuneOptions& options = flags->options;
  AddOutputFlags(app, flags->output);
  app.option_defaults()->group("Search");
  app.add_option("--vary", options.vary, "Try these values of a flag, named without its dashes")
      ->type_name("NAME=V1,V2")
      ->allow_extra_args(false);
  app.add_option("--try", options.tries, "Try these flags, or NAME=value for the environment")
      ->type_name("'FLAGS'")
      ->allow_extra_args(false);
  app.add_option("--objective", options.objective,
                 "goodput (the default with --goodput), throughput, or a latency such as ttft or p99_tpot");
  app.add_option("--budget", flags->budget, "For the whole search")->type_name("TIME")->capture_default_str();
  app.add_option("--output-dir", options.output_dir, "The search's folder; one that holds it already is resumed")
      ->type_name("DIR");
  app.add_flag("--dry-run", flags->dry_run, "Print the plan, and launch nothing");
  app.add_flag("--allow-lossy", options.allow_lossy,
               "Also try changes that cost accuracy by design, such as a quantised cache");
  app.add_flag("!--no-profile", options.profile, "Take no traces, and so try no finding");
  AddPathMapFlag(app, options.path_maps);
  AddServerFlags(app, flags->server);
  AddShutdownFlag(app, options.shutdown_timeout_s);
  AddAccuracyFlags(app, flags->evaluation);
  app.add_flag("--skip-accuracy", flags->skip_accuracy,
               "Do not check that the chosen line is as accurate as the original");
  AddLoadFlags(app, flags->load);
  return [&app, flags](const std::vector<std::string>& command) { return RunTune(app, *flags, command); };
}

const bool kTuneRegistered = Register({
    .order = 75,
    .name = "tune",
    .summary = "Try changes on the real server, and prove a faster launch line",
    .examples = "  stepscope tune --goodput ttft:500 tpot:50 -- sglang serve --model-path Qwen/Qwen3-8B\n"
                "  stepscope tune --max-concurrency 64 --vary max-num-seqs=32,128 -- vllm serve Qwen/Qwen3-8B",
    .takes_command_line = true,
    .define = DefineTune,
});

}  // namespace
}  // namespace stepscope::cli
