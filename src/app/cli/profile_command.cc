#include <poll.h>
#include <unistd.h>

#include <memory>

#include "app/api/profile.h"
#include "app/cli/command.h"
#include "app/cli/flags.h"
#include "app/cli/input_flags.h"
#include "app/cli/load_flags.h"
#include "app/cli/serving_flags.h"
#include "app/cli/terminal.h"
#include "app/cli/triage_report.h"
#include "base/core/error.h"
#include "base/core/text.h"
#include "base/os/interrupt.h"
#include "serving/bench/bench_report.h"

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
  api::AnalysisRequest analysis{.page = true};
  OutputFlags output;
};

// Whether any flag of a help group was given.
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

  // A flag that applies to only one kind of traffic selects that kind.
  const auto given = [&](std::initializer_list<const char*> names) {
    return std::any_of(names.begin(), names.end(), [&](const char* name) { return app.count(name) > 0; });
  };
  const bool describes_load = given({"--dataset-name", "--dataset-path", "--num-prompts", "--random-input-len",
                                     "--random-output-len", "--input-len", "--output-len", "--random-prefix-len",
                                     "--mix", "--multi-turn", "--lora-name", "--goodput"}) ||
                              UsesGroup(app, kArrivalsGroup);
  if (app.count("--profile-workload") == 0) {
    if (given({"--probe-requests", "--probe-prompt", "--probe-max-new-tokens"}))
      options.traffic = profile::TrafficKind::kProbe;
    if (describes_load) options.traffic = profile::TrafficKind::kBench;
  } else if (describes_load && options.traffic != profile::TrafficKind::kBench) {
    PrintWarning("benchmark flags are ignored unless --profile-workload is bench.");
  }

  if (flags.skip_accuracy) return options;
  if (options.traffic == profile::TrafficKind::kNone && !UsesGroup(app, "Accuracy")) {
    PrintNote(
        "skipping the accuracy check, because --profile-workload none sends no requests. Pass --min-accuracy to run "
        "it");
  } else {
    options.evaluation = flags.evaluation;
  }
  return options;
}

void PrintRecording(const profile::Profile& profile, const OutputFlags& output) {
  PrintTraceFiles(profile, output);
  if (!profile.benchmark || DocumentGoesToStandardOutput(output)) return;
  WriteReport({}, {.document = [&] { return bench::ToDocument(*profile.benchmark); }});
  WriteToStandardOutput("\n");
}

void WriteTriage(const api::Analysis& analysis, const std::filesystem::path& folder, const ProfileFlags& flags) {
  PrintWarnings(analysis.run.warnings);
  const Report report = TriageReport(analysis, {.min_share = flags.min_share_percent / 100});
  WriteReport(flags.output, report);
  for (const char* name : {"report.md", "report.json", "report.html"}) WriteReport({.file = folder / name}, report);
  PrintNote("the HTML report is " + (folder / "report.html").string());
}

int RunProfileCommand(const CLI::App& app, const ProfileFlags& flags, const std::vector<std::string>& command) {
  RequireWritable(flags.output);
  api::ProfileRequest request{.options = OptionsFrom(app, flags, command)};
  if (!flags.no_triage) request.analysis = flags.analysis;
  // Only the recording has anything to clean up. After it, Ctrl-C ends the program at once.
  std::optional<os::InterruptScope> interrupts(std::in_place, TerminalProgress());
  request.on_recorded = [&](const profile::Profile& profile) {
    interrupts.reset();
    TerminalProgress().ThrowIfCancelled();
    PrintRecording(profile, flags.output);
    GrowHeapInLargeSteps();
  };
  const auto [profile, analysis] = api::Profile(request, TerminalProgress());
  if (analysis) WriteTriage(*analysis, profile.folder, flags);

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

void AddTrafficFlags(CLI::App& app, profile::ProfileOptions& options) {
  app.option_defaults()->group("Traffic");
  AddChoice<profile::TrafficKind>(app, "--profile-workload", options.traffic)->type_name("KIND");
  AddNumber(app, "--prefill-input-len", options.prefill.input, 1);
  AddNumber(app, "--prefill-output-len", options.prefill.output, 1);
  AddNumber(app, "--decode-input-len", options.decode.input, 1);
  AddNumber(app, "--decode-output-len", options.decode.output, 1);
  AddNumber(app, "--probe-requests", options.probe.requests, 1, 10'000);
  AddOption(app, "--probe-prompt", options.probe.prompt);
  AddNumber(app, "--probe-max-new-tokens", options.probe.max_new_tokens, 1);
  AddSeconds(app, "--probe-delay", options.probe.delay_s, 0, 3600);
  AddSeconds(app, "--duration", options.duration_s, 0.001, 86'400);
  app.add_flag_callback("--until-enter", [&options] { options.until_enter = EnterWasPressed; });
}

void AddPairFlags(CLI::App& app, const std::string& name, profile::PairServer& side) {
  app.option_defaults()->group("Pair of servers");
  AddOption(app, "--" + name + "-url", side.url)->type_name("URL");
  AddOption(app, "--" + name + "-output-dir", side.output_dir)->type_name("DIR");
  AddOption(app, "--" + name + "-profile-prefix", side.prefix);
}

Runner DefineProfile(CLI::App& app) {
  const auto flags = std::make_shared<ProfileFlags>();
  AddOutputFlags(app, flags->output);
  AddMinShareFlag(app, flags->min_share_percent);
  app.option_defaults()->group("Analysis");
  AddOption(app, "--catalog", flags->analysis.input.catalogs)->type_name("FILE");
  AddOption(app, "--model-config", flags->analysis.model_config)->type_name("PATH");
  AddFlag(app, "--no-triage", flags->no_triage);
  AddServerFlags(app, flags->server);
  AddShutdownFlag(app, flags->options.shutdown_timeout_s);
  AddAccuracyFlags(app, flags->evaluation);
  AddFlag(app, "--skip-accuracy", flags->skip_accuracy);
  AddTrafficFlags(app, flags->options);
  AddCaptureFlags(app, flags->options);
  app.add_option_function<std::string>(
         "--profiler", [flags](const std::string& name) { flags->options.tool = name == "torch" ? "" : name; })
      ->check(CLI::IsMember({"torch", "nsys", "rocprofv3"}));
  AddSeconds(app, "--start-after", flags->options.start_after_s, 1, 86'400);
  AddPairFlags(app, "mapping", flags->options.mapping);
  AddPairFlags(app, "formal", flags->options.formal);
  AddLoadFlags(app, flags->load);
  return [&app, flags](const std::vector<std::string>& command) { return RunProfileCommand(app, *flags, command); };
}

const bool kProfileRegistered = Register({
    .order = 50,
    .name = "profile",
    .summary = "Record traces of a server, launching it if necessary, and triage them.",
    .examples = "  stepscope profile -- sglang serve --model-path Qwen/Qwen3-8B --tp 4\n"
                "  stepscope profile --url http://127.0.0.1:8000 --profile-workload none --duration 2",
    .takes_command_line = true,
    .define = DefineProfile,
});

}  // namespace
}  // namespace stepscope::cli
