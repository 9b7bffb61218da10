#include <poll.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "app/api/trace_formats.h"
#include "app/cli/command.h"
#include "app/cli/input_flags.h"
#include "app/cli/load_flags.h"
#include "app/cli/serving_flags.h"
#include "app/cli/terminal.h"
#include "app/cli/triage_flow.h"
#include "base/core/error.h"
#include "base/core/text.h"
#include "base/os/interrupt.h"

namespace stepscope::cli {
namespace {

struct ProfileFlags {
  ServerFlags server;
  LoadFlags load;
  profile::ProfileOptions options;
  accuracy::EvaluationOptions evaluation{.num_questions = 20, .min_accuracy = 0.8};
  bool skip_accuracy = false;
  bool no_triage = false;
  double min_share_percent = 1;
  TriageRequest triage;
  OutputFlags output;
};

// Whether any flag of a group in --help was given.
bool UsesGroup(const CLI::App& app, const std::string& group) {
  return !app.get_options(
                 [&](const CLI::Option* option) { return option->get_group() == group && option->count() > 0; })
              .empty();
}

profile::ProfileOptions OptionsFrom(const CLI::App& app, const ProfileFlags& flags,
                                    const std::vector<std::string>& command) {
  profile::ProfileOptions options = flags.options;
  options.command = command;
  ServerFlags server = flags.server;
  options.bench = ResolveLoad(app, flags.load, server);
  options.connection = flags.server.Resolved(/*or_default=*/false);

  // A flag that only one workload reads chooses that workload.
  const auto given = [&](std::initializer_list<const char*> names) {
    return std::any_of(names.begin(), names.end(), [&](const char* name) { return app.count(name) > 0; });
  };
  const bool describes_load =
      given({"--dataset-name", "--dataset-path", "--num-prompts", "--random-input-len", "--random-output-len",
             "--input-len", "--output-len", "--random-prefix-len", "--multi-turn", "--lora-name", "--goodput"}) ||
      UsesGroup(app, kPaceGroup);
  if (app.count("--profile-workload") == 0) {
    if (given({"--probe-requests", "--probe-prompt", "--probe-max-new-tokens"}))
      options.workload = profile::Workload::kProbe;
    if (describes_load) options.workload = profile::Workload::kBench;
  } else if (describes_load && options.workload != profile::Workload::kBench) {
    PrintWarning("the flags of a benchmark load count only with --profile-workload bench.");
  }

  if (flags.skip_accuracy) return options;
  if (options.workload == profile::Workload::kNone && !UsesGroup(app, "Accuracy")) {
    PrintNote("skipping the accuracy check: this workload sends no requests. --min-accuracy asks for it");
  } else {
    options.evaluation = flags.evaluation;
  }
  return options;
}

void Triage(const profile::Profile& profile, const ProfileFlags& flags) {
  TriageRequest request = flags.triage;
  request.input.request.paths.assign(profile.traces.begin(), profile.traces.end());
  request.input.request.mapping_paths.assign(profile.mapping_traces.begin(), profile.mapping_traces.end());
  request.triage.min_share = flags.min_share_percent / 100;
  request.page = true;
  const Report report = TriageReport(request);
  WriteReport(flags.output, report);
  for (const char* name : {"report.md", "report.json", "report.html"}) {
    WriteReport({.file = profile.folder / name}, report);
  }
  PrintNote("the report as a page: " + (profile.folder / "report.html").string());
}

// Only the capture has something to clean up. After it, Ctrl-C ends the program at once.
profile::Profile CaptureInterruptibly(profile::ProfileOptions options) {
  const os::InterruptScope interrupts(TerminalProgress());
  return profile::RunProfile(std::move(options), api::TraceFormats(), TerminalProgress());
}

int RunProfileCommand(const CLI::App& app, const ProfileFlags& flags, const std::vector<std::string>& command) {
  RequireWritable(flags.output);
  LoadCatalog(flags.triage.input);  // A bad --catalog should not cost a capture.
  api::LoadModelConfig(flags.triage.model_config);
  const profile::Profile profile = CaptureInterruptibly(OptionsFrom(app, flags, command));
  TerminalProgress().ThrowIfCancelled();

  PrintTraceFiles(profile, flags.output);
  if (profile.benchmark && !DocumentGoesToStandardOutput(flags.output)) {
    WriteReport({}, BenchReport(*profile.benchmark));
    WriteToStandardOutput("\n");
  }
  if (!flags.no_triage && !profile.traces.empty()) Triage(profile, flags);
  const std::string paths = profile.mapping_folder.empty()
                                ? ShellQuote(profile.folder.string())
                                : ShellQuote(profile.formal_folder.string()) + " --mapping-input " +
                                      ShellQuote(profile.mapping_folder.string());
  if (!profile.traces.empty())
    PrintNote((flags.no_triage ? "next: stepscope triage " : "next: stepscope explain ") + paths);
  if (!profile.problem.empty()) throw EnvironmentError("the capture is incomplete: " + profile.problem);
  return 0;
}

bool EnterWasPressed() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  char key = 0;
  while (poll(&input, 1, 0) > 0) {
    if (read(STDIN_FILENO, &key, 1) != 1 || key == '\n') return true;
  }
  return false;
}

void AddWorkloadFlags(CLI::App& app, profile::ProfileOptions& options) {
  const CLI::Validator positive = Between(1, 10'000'000);
  app.option_defaults()->group("Workload");
  app.add_option_function<std::string>(
         "--profile-workload",
         [&options](const std::string& name) {
           options.workload = ParseEnum<profile::Workload>(name).value_or(options.workload);
         },
         "both (prefill and decode, apart), prefill, decode, bench, legacy (the probe), or none")
      ->check(CLI::IsMember(EnumNames<profile::Workload>()).description(""));
  app.add_option("--prefill-input-len", options.prefill.input, "Default 4090")->check(positive);
  app.add_option("--prefill-output-len", options.prefill.output, "Default 1")->check(positive);
  app.add_option("--decode-input-len", options.decode.input, "Default 32")->check(positive);
  app.add_option("--decode-output-len", options.decode.output, "Default 2048")->check(positive);
  app.add_option("--probe-requests", options.probe.requests, "Default 1")->check(Between(1, 10'000));
  app.add_option("--probe-prompt", options.probe.prompt, "The probe's text");
  app.add_option("--probe-max-new-tokens", options.probe.max_new_tokens, "Default 64")->check(positive);
  app.add_option("--probe-delay", options.probe.delay_s, "From the profiler's start to the first probe")
      ->check(Between(0, 3600))
      ->type_name("SECONDS");
  app.add_option("--duration,--profile-duration", options.duration_s,
                 "Capture for this long, not for a number of steps")
      ->check(Between(0.001, 86'400))
      ->type_name("SECONDS");
  app.add_flag_callback(
      "--until-enter", [&options] { options.until_enter = EnterWasPressed; }, "Capture until Enter is pressed");
}

void AddSideFlags(CLI::App& app, const std::string& name, profile::Side& side, const std::string& help) {
  app.option_defaults()->group("Two-trace pair");
  app.add_option("--" + name + "-url", side.url, help)->type_name("URL");
  app.add_option("--" + name + "-output-dir", side.output_dir, "Its own --output-dir")->type_name("DIR");
  app.add_option("--" + name + "-profile-prefix", side.prefix, "Its own --profile-prefix");
}

Runner DefineProfile(CLI::App& app) {
  const auto flags = std::make_shared<ProfileFlags>();
  AddOutputFlags(app, flags->output);
  AddMinShareFlag(app, flags->min_share_percent);
  app.add_option("--catalog", flags->triage.input.catalogs, "More kernel knowledge, as TOML")->type_name("FILE");
  AddModelConfigFlag(app, flags->triage.model_config);
  app.add_flag("--no-triage", flags->no_triage, "Only capture");
  AddServerFlags(app, flags->server);
  AddShutdownFlag(app, flags->options.shutdown_timeout_s);
  AddAccuracyFlags(app, flags->evaluation);
  app.add_flag("--skip-accuracy", flags->skip_accuracy, "Profile without the check");
  AddWorkloadFlags(app, flags->options);
  AddCaptureFlags(app, flags->options);
  app.add_option_function<std::string>(
         "--profiler", [flags](const std::string& name) { flags->options.tool = name == "torch" ? "" : name; },
         "Launch the server under this tool (default: the engine's torch profiler)")
      ->check(CLI::IsMember({"torch", "nsys", "rocprofv3"}));
  app.add_option("--start-after", flags->options.start_after_s,
                 "With rocprofv3: from the launch to its window, where the engine cannot open that")
      ->check(Between(1, 86'400))
      ->type_name("SECONDS");
  AddSideFlags(app, "mapping", flags->options.mapping, "The server without graphs, whose trace shows the source");
  AddSideFlags(app, "formal", flags->options.formal, "The server as it is deployed");
  AddLoadFlags(app, flags->load);
  return [&app, flags](const std::vector<std::string>& command) { return RunProfileCommand(app, *flags, command); };
}

const bool kProfileRegistered = Register({
    .order = 50,
    .name = "profile",
    .summary = "Launch or join a server, check its accuracy, capture traces and triage them",
    .examples = "  stepscope profile -- sglang serve --model-path Qwen/Qwen3-8B --tp 4\n"
                "  stepscope profile --url http://127.0.0.1:8000\n"
                "  stepscope profile --url http://127.0.0.1:8000 --profile-workload none --duration 2",
    .takes_command_line = true,
    .define = DefineProfile,
});

}  // namespace
}  // namespace stepscope::cli
