#include "app/cli/serving_flags.h"

#include <fmt/core.h>

#include <cstdio>

#include "app/cli/flags.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/core/units.h"

namespace stepscope::cli {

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
  AddOption(app, "--url", connection.url)->type_name("URL");
  AddOption(app, "--host", flags.host);
  AddNumber(app, "--port", flags.port, 1, 65535);
  AddOption(app, "--framework,--engine", connection.engine)->check(CLI::IsMember(ids))->type_name("ENGINE");
  AddOption(app, "--backend", flags.backend)->check(RefuseUnsupportedValue())->check(CLI::IsMember(load::Backends()));
  AddOption(app, "--model", connection.model);
  AddOption(app, "--served-model-name", flags.served_name);
  AddOption(app, "--api-key", connection.api_key);
  AddOption(app, "--admin-api-key", connection.admin_key);
  AddOption(app, "--header", connection.headers)->type_name("NAME=VALUE");
  AddOption(app, "--ca-file", connection.tls.ca_file)->check(CLI::ExistingFile.description(""))->type_name("FILE");
  AddFlag(app, "--insecure", connection.tls.insecure);
  AddSeconds(app, "--ready-timeout", connection.ready_timeout_s, 0);
  AddSeconds(app, "--stall-timeout", connection.stall_timeout_s);
}

void AddShutdownFlag(CLI::App& app, double& seconds) { AddSeconds(app, "--shutdown-timeout", seconds, 0, 3600); }

void AddPathMapFlag(CLI::App& app, std::vector<std::string>& rules) {
  AddOption(app, "--path-map", rules)->type_name("SERVER=LOCAL");
}

void AddAccuracyFlags(CLI::App& app, accuracy::EvaluationOptions& options) {
  app.option_defaults()->group("Accuracy");
  AddNumber(app, "--num-questions", options.num_questions, 1);
  AddNumber(app, "--min-accuracy", options.min_accuracy, 0, 1)->type_name("0..1");
  AddOption(app, "--data-path", options.data_path)->type_name("FILE");
  AddFlag(app, "--download", options.download);
  AddOption(app, "--download-url", options.download_url)->type_name("URL")->envname("STEPSCOPE_GSM8K_URL");
  AddNumber(app, "--num-shots", options.num_shots, 0);
  AddNumber(app, "--max-new-tokens", options.max_new_tokens, 1);
  AddNumber(app, "--parallel", options.parallel, 1);
}

void AddCaptureFlags(CLI::App& app, profile::ProfileOptions& options) {
  profile::ProfilerOptions& profiler = options.profiler;
  app.option_defaults()->group("Profiler");
  AddNumber(app, "--profile-steps", profiler.num_steps, 0);
  AddNumber(app, "--warmup-steps", options.warmup_steps, 0);
  AddNumber(app, "--start-step", profiler.start_step, 0);
  AddFlag(app, "--profile-by-stage,!--no-profile-by-stage", profiler.by_stage);
  AddOption(app, "--profile-prefix", profiler.prefix);
  AddFlag(app, "--merge-profiles,!--no-merge-profiles", profiler.merge);
  AddOption(app, "--profile-activities", profiler.activities)->delimiter(',')->transform([](std::string name) {
    for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    return name;
  });
  AddFlag(app, "--with-stack,!--no-with-stack", profiler.with_stack);
  AddFlag(app, "--record-shapes,!--no-record-shapes", profiler.record_shapes);
  AddFlag(app, "--detailed-annotations", profiler.detailed_annotations);
  AddOption(app, "--output-dir", options.output_dir)->type_name("DIR");
  AddPathMapFlag(app, options.path_maps);
  AddOption(app, "--server-trace-dir", options.server_trace_dir)->type_name("DIR");
  AddSeconds(app, "--capture-timeout", options.capture_timeout_s);
  AddSeconds(app, "--stop-timeout", options.stop_timeout_s);
  AddSeconds(app, "--trace-timeout", options.trace_timeout_s);
}

bool DocumentGoesToStandardOutput(const OutputFlags& output) {
  return (output.file.empty() || output.file == "-") && ChosenFormat(output) != "text";
}

void PrintTraceFiles(const profile::Profile& profile, const OutputFlags& output) {
  std::string text = "Dump profiling traces to " + Printable(profile.folder.string()) + '\n';
  for (const auto* files : {&profile.traces, &profile.mapping_traces, &profile.other_files}) {
    for (const std::filesystem::path& file : *files) {
      std::error_code error;
      const auto size = static_cast<std::int64_t>(std::filesystem::file_size(file, error));
      if (!error)
        text += fmt::format("  {}  ({})\n", Printable(file.lexically_proximate(profile.folder).string()),
                            FormatBytes(size));
    }
  }
  if (!DocumentGoesToStandardOutput(output)) return WriteToStandardOutput(text + '\n');
  std::fputs(text.c_str(), stderr);
}

void RequireWritable(const OutputFlags& output) {
  if (!output.file.empty() && output.file != "-" && !IsWrittenInPlace(output.file)) {
    const AtomicFile test_file(output.file);
  }
}

}  // namespace stepscope::cli
