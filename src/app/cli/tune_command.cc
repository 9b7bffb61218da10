#include <CLI/CLI.hpp>
#include <memory>

#include "app/api/tune.h"
#include "app/cli/command.h"
#include "app/cli/input_flags.h"
#include "app/cli/load_flags.h"
#include "app/cli/terminal.h"
#include "base/os/interrupt.h"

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

// Returns the given flags that affect a launch's figures. A search resumes only with the same ones.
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
    throw InputError("give the server's launch command after \"--\", such as `stepscope tune -- sglang serve ...`.");
  for (const char* name : {"--repeat", "--output-file", "--save-result"}) {
    if (app.count(name) > 0)
      PrintWarning(std::string(name) +
                   " is ignored, because tune repeats launches itself and saves each one's results in its folder.");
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

int RunTune(const CLI::App& app, const TuneFlags& flags, const std::vector<std::string>& command) {
  RequireWritable(flags.output);
  const tune::TuneOptions options = TuneOptionsFrom(app, flags, command);
  if (flags.dry_run) {
    const tune::Plan plan = api::PlanTune(options, TerminalProgress());
    PrintWarnings(plan.warnings);
    WriteReport(flags.output, {.document = [&] { return ToDocument(plan); }, .json = [&] { return ToJson(plan); }});
    return 0;
  }
  const api::TuneResult result = [&] {
    const os::InterruptScope interrupts(TerminalProgress());
    return api::Tune(options, TerminalProgress());
  }();
  PrintWarnings(result.search.warnings);
  WriteReport(flags.output, {.document = [&] { return api::ToDocument(result); },
                             .json = [&] { return api::ToJson(result); },
                             .page = [&] { return api::ToJson(result, render::JsonFor::kPage); }});
  PrintNote("the HTML report is in " + (result.search.folder / "report.html").string());
  return 0;
}

Runner DefineTune(CLI::App& app) {
  const auto flags = std::make_shared<TuneFlags>();
  tune::TuneOptions& options = flags->options;
  AddOutputFlags(app, flags->output);
  app.option_defaults()->group("Search");
  app.add_option("--vary", options.vary)->type_name("NAME=V1,V2")->allow_extra_args(false);
  app.add_option("--try", options.tries)->type_name("'FLAGS'")->allow_extra_args(false);
  app.add_option("--objective", options.objective);
  app.add_option("--budget", flags->budget)->type_name("TIME")->capture_default_str();
  app.add_option("--output-dir", options.output_dir)->type_name("DIR");
  app.add_flag("--dry-run", flags->dry_run);
  app.add_flag("--allow-lossy", options.allow_lossy);
  app.add_flag("!--no-profile", options.profile);
  AddPathMapFlag(app, options.path_maps);
  AddServerFlags(app, flags->server);
  AddShutdownFlag(app, options.shutdown_timeout_s);
  AddAccuracyFlags(app, flags->evaluation);
  app.add_flag("--skip-accuracy", flags->skip_accuracy);
  AddLoadFlags(app, flags->load);
  return [&app, flags](const std::vector<std::string>& command) { return RunTune(app, *flags, command); };
}

const bool kTuneRegistered = Register({
    .order = 75,
    .name = "tune",
    .summary = "Try changes to a server's flags, and confirm which launch command is fastest.",
    .examples = "  stepscope tune --goodput ttft:500 tpot:50 -- sglang serve --model-path Qwen/Qwen3-8B\n"
                "  stepscope tune --max-concurrency 64 --vary max-num-seqs=32,128 -- vllm serve Qwen/Qwen3-8B",
    .takes_command_line = true,
    .define = DefineTune,
});

}  // namespace
}  // namespace stepscope::cli
