#include "app/cli/serving_flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "app/cli/foreign_flags.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/core/units.h"
#include "serving/bench/bench_formats.h"
#include "serving/bench/bench_report.h"

namespace stepscope::cli {
namespace {

constexpr double kMostSeconds = 1e6;

void AddSwitch(CLI::App& app, const std::string& name, std::optional<bool>& value, const char* help) {
  app.add_flag_function(
      fmt::format("--{0},!--no-{0}", name), [&value](std::int64_t count) { value = count > 0; }, help);
}

}  // namespace

CLI::Validator Between(double least, double most) {
  const auto check = [=](const std::string& text) {
    double value = 0;
    static_cast<void>(
        CLI::detail::lexical_cast(text, value));  // As the flag will be read. CLI11 refuses what is no number.
    return value >= least && value <= most ? std::string()
                                           : fmt::format("{} is not from {} to {:.0f}", text, least, most);
  };
  return {check, ""};
}

CLI::Option* AddCount(CLI::App& app, const char* names, int& value, int least, const char* help) {
  CLI::Option* option = app.add_option(names, value, help)->check(Between(least, kMostCount))->type_name("N");
  return value >= least && value > 0 ? option->capture_default_str() : option;
}

CLI::Option* AddSeconds(CLI::App& app, const char* names, double& value, const char* help) {
  return app.add_option(names, value, help)->check(Between(0.001, kMostSeconds))->type_name("SECONDS");
}

server::Connection ServerFlags::Resolved(bool or_default) const {
  server::Connection resolved = connection;
  if (!served_name.empty()) resolved.model = served_name;
  if (resolved.engine == "auto") resolved.engine.clear();
  if (!resolved.url.empty() || (host.empty() && port == 0 && !or_default)) return resolved;
  const engines::Engine* engine = engines::FindEngine(resolved.engine);
  if (engine == nullptr) engine = load::EngineOfBackend(backend);
  if (engine == nullptr) engine = engines::FindEngine("sglang");
  int number = port > 0 ? port : engine->server.default_port;
  if (const int newer = engine->server.newer_default_port; port == 0 && host.empty() && newer != 0) {
    if (net::PortIsTaken(net::ParseUrl(net::UrlOfListener(host, newer)))) number = newer;
  }
  // SGLang's accuracy script takes a host with its scheme.
  resolved.url = Contains(host, "://") ? fmt::format("{}:{}", host, number) : net::UrlOfListener(host, number);
  return resolved;
}

void AddServerFlags(CLI::App& app, ServerFlags& flags) {
  server::Connection& connection = flags.connection;
  std::vector<std::string> ids = {"auto"};
  for (const engines::Engine& engine : engines::AllEngines()) ids.push_back(engine.id);
  app.option_defaults()->group("Server");
  app.add_option("--url,--base-url", connection.url, "Such as http://127.0.0.1:30000")->type_name("URL");
  app.add_option("--host", flags.host, "In place of --url (default 127.0.0.1)");
  app.add_option("--port", flags.port, "In place of --url (default: the engine's)")->check(Between(1, 65535));
  app.add_option("--framework,--engine", connection.engine, Join(ids, ", "))->check(CLI::IsMember(ids).description(""));
  app.add_option("--backend", flags.backend, "The route: native, completions, chat, or a name of SGLang's client")
      ->check(RefuseForeignValue())
      ->check(CLI::IsMember(load::Backends()).description(""));
  app.add_option("--model", connection.model, "Default: the first that the server lists");
  app.add_option("--served-model-name", flags.served_name, "Its name in requests, where that is another");
  app.add_option("--api-key", connection.api_key, "Default: the launch line's, else $OPENAI_API_KEY");
  app.add_option("--admin-api-key", connection.admin_key, "SGLang's second key, for its profiler and cache");
  app.add_option("--header", connection.headers, "Sent with every request")->type_name("NAME=VALUE");
  app.add_option("--ca-file,--cacert", connection.tls.ca_file, "Trust this authority for https")
      ->check(CLI::ExistingFile.description(""))
      ->type_name("FILE");
  app.add_flag("--insecure", connection.tls.insecure, "Do not verify the server's certificate");
  app.add_option("--ready-timeout,--ready-check-timeout-sec", connection.ready_timeout_s,
                 "Default: 1800 for a server that we launch, 60 for one that is starting, 3 where nothing listens")
      ->check(Between(0, kMostSeconds))
      ->type_name("SECONDS");
  app.add_option(
         "--stall-timeout", connection.stall_timeout_s,
         "Give up when no request gets output and the server shows no work for this long (default 300; more for "
         "very long requests)")
      ->check(Between(0.001, kMostSeconds))
      ->type_name("SECONDS");
}

void AddShutdownFlag(CLI::App& app, double& seconds) {
  app.add_option("--shutdown-timeout", seconds, "From SIGTERM to SIGKILL, for a server that we launch")
      ->check(Between(0, 3600))
      ->type_name("SECONDS")
      ->capture_default_str();
}

void AddPathMapFlag(CLI::App& app, std::vector<std::string>& rules) {
  app.add_option("--path-map", rules, "How a server in a container names one of our folders")
      ->type_name("SERVER=LOCAL");
}

void AddAccuracyFlags(CLI::App& app, accuracy::EvaluationOptions& options) {
  app.option_defaults()->group("Accuracy");
  AddCount(app, "--num-questions,--num-q", options.num_questions, 1, "Questions to ask");
  app.add_option("--min-accuracy", options.min_accuracy,
                 options.min_accuracy ? fmt::format("Exit 1 below this (default {})", *options.min_accuracy)
                                      : "Exit 1 below this")
      ->check(Between(0, 1))
      ->type_name("0..1");
  app.add_option("--data-path", options.data_path,
                 "GSM8K's test.jsonl. Default: the cached copy, else generated problems")
      ->type_name("FILE");
  app.add_flag("--download", options.download, "Fetch GSM8K into the cache, once");
  app.add_option("--download-url", options.download_url, "A mirror for --download")
      ->type_name("URL")
      ->envname("STEPSCOPE_GSM8K_URL");
  AddCount(app, "--num-shots", options.num_shots, 0, "Solved examples before each question");
  AddCount(app, "--max-new-tokens", options.max_new_tokens, 1, "The longest reply");
  AddCount(app, "--parallel", options.parallel, 1, "Questions at once");
}

void AddCaptureFlags(CLI::App& app, profile::ProfileOptions& options) {
  profile::ProfilerOptions& profiler = options.profiler;
  app.option_defaults()->group("Profiler");
  AddCount(app, "--profile-steps,--num-steps,--profile-num-steps", profiler.num_steps, 0,
           "Steps to capture; 0 is a benchmark's whole run");
  AddCount(app, "--warmup-steps", options.warmup_steps, 0, "Steps before those");
  AddCount(app, "--start-step,--profile-start-step", profiler.start_step, 0,
           "Begin at this step, as the engine counts");
  app.add_flag("--profile-by-stage,!--no-profile-by-stage", profiler.by_stage,
               "Let the engine part prefill from decode");
  app.add_option("--profile-prefix", profiler.prefix, "Begins the files' names");
  app.add_flag("--merge-profiles,!--no-merge-profiles", profiler.merge, "Let SGLang also write one file of all ranks");
  app.add_option("--profile-activities,--activities", profiler.activities,
                 "Default: CPU GPU. Also MEM, CUDA_PROFILER, RPD")
      ->delimiter(',')
      ->transform([](const std::string& name) {
        std::string upper = name;
        for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
        return upper;
      });
  AddSwitch(app, "with-stack", profiler.with_stack, "Record Python stacks (default on)");
  AddSwitch(app, "record-shapes", profiler.record_shapes, "Record operators' shapes (default on)");
  app.add_flag("--detailed-annotations", profiler.detailed_annotations, "Put sequence lengths into the step markers");
  app.add_option("--output-dir,--profile-output-dir", options.output_dir,
                 "The run's folder is made here (default: in the temporary folder)")
      ->type_name("DIR");
  AddPathMapFlag(app, options.path_maps);
  app.add_option("--server-trace-dir", options.server_trace_dir,
                 "vLLM's torch_profiler_dir, where we cannot find it out")
      ->type_name("DIR");
  AddSeconds(app, "--capture-timeout", options.capture_timeout_s, "For the steps to happen")->capture_default_str();
  AddSeconds(app, "--stop-timeout", options.stop_timeout_s, "For /stop_profile to answer")->capture_default_str();
  app.add_option("--trace-timeout", options.trace_timeout_s,
                 "For a file to come or grow (default 30; 300 during an export)")
      ->check(Between(0.001, kMostSeconds))
      ->type_name("SECONDS");
}

bool DocumentGoesToStandardOutput(const OutputFlags& output) {
  return (output.file.empty() || output.file == "-") && ChosenFormat(output) != "text";
}

void PrintTraceFiles(const profile::Profile& profile, const OutputFlags& output) {
  std::string text = "Dump profiling traces to " + Printable(profile.folder.string()) + '\n';
  for (const auto* files : {&profile.traces, &profile.mapping_traces, &profile.other_files}) {
    for (const std::filesystem::path& file : *files) {
      std::error_code gone;
      const auto size = static_cast<std::int64_t>(std::filesystem::file_size(file, gone));
      if (!gone)
        text += fmt::format("  {}  ({})\n", Printable(file.lexically_proximate(profile.folder).string()),
                            FormatBytes(size));
    }
  }
  DocumentGoesToStandardOutput(output) ? static_cast<void>(std::fputs(text.c_str(), stderr))
                                       : WriteToStandardOutput(text + '\n');
}

Report BenchReport(const bench::BenchResult& result) {
  return {.document = [&result] { return bench::ToDocument(result); },
          .json = [&result] { return bench::ToJson(result); }};
}

void RequireWritable(const OutputFlags& output) {
  if (!output.file.empty() && output.file != "-" && !IsWrittenInPlace(output.file)) {
    const AtomicFile trial(output.file);
  }
}

}  // namespace stepscope::cli
