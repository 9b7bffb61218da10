#include <CLI/CLI.hpp>
#include <functional>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/terminal.h"
#include "base/core/version.h"
#include "monitor/observer/run.h"

namespace stepscope::cli {
namespace {

Runner DefineRun(CLI::App& app) {
  const auto options = std::make_shared<observer::RunOptions>();
  const auto add_choice = [&](const char* flag, const std::vector<std::string>& choices,
                              const std::function<void(const std::string&)>& take, const char* help,
                              const char* variable) {
    return app.add_option_function(flag, take, help)
        ->envname(observer::VariableName(variable))
        ->check(CLI::IsMember(choices));
  };
  const auto add = [&](const char* flag, auto& value, const char* help, const char* variable) {
    return app.add_option(flag, value, help)->envname(observer::VariableName(variable));
  };
  add("--listen-host", options->listen_host, "Where to serve; off loopback, STEPSCOPE_LISTEN_TOKEN must be set",
      "LISTEN_HOST")
      ->capture_default_str();
  add("--listen-port", options->listen_port, "The port of /signals, /metrics, /health and /ready; 0 takes a free one",
      "LISTEN_PORT")
      ->check(CLI::Range(0, 65535).description(""))
      ->capture_default_str();
  app.add_option("--metrics-port", options->metrics_port,
                 "The port of the engine's Prometheus page; by default its --port")
      ->check(CLI::Range(1, 65535).description(""));
  app.add_option("--metrics-path", options->metrics_path,
                 "The path of that page, where it is not the engine's usual one");
  add_choice(
      "--cuda-graph-trace", {"graph", "node"},
      [options](const std::string& choice) {
        options->cuda_graph_trace = choice == "node" ? snapshot::GraphTrace::kNode : snapshot::GraphTrace::kGraph;
      },
      "Time each graph replay whole, or each kernel in it. By default a server that can be profiled gets neither",
      "CUDA_GRAPH_TRACE");
  add_choice(
      "--rocm-kernel-trace", {"none", "all"},
      [options](const std::string& choice) { options->rocm_kernel_trace = choice == "all"; },
      "Time every ROCm kernel: slow, and experimental", "ROCM_KERNEL_TRACE")
      ->default_str("none");
  app.add_flag("--allow-profile", options->allow_profile,
               "Add what the engine needs for a later `profile --url`; implies --cuda-graph-trace node");
  app.add_flag("--no-inject", options->no_inject, "Load nothing into the engine: no kernel times");
  app.add_option("--catalog", options->catalogs, "A TOML file of further kernel categories")
      ->allow_extra_args(false)
      ->type_name("FILE");
  app.add_option("--interval", options->interval, "How often to take readings")
      ->type_name("TIME")
      ->capture_default_str();
  const CLI::Option* linger =
      app.add_option("--linger", "After the engine exits, keep serving its last state: for TIME, else until stopped")
          ->expected(0, 1)
          ->type_name("[TIME]");
  app.add_option("--state-file", options->state_file, "Where to save the last state; by default in /tmp/stepscope-UID")
      ->type_name("FILE");
  app.add_option("--stall-after", options->stall_after,
                 "How long requests may go without a token before a hang is suspected")
      ->type_name("TIME")
      ->capture_default_str();
  add("--history-dir", options->history_dir,
      "Where history and evidence go; by default ~/.local/state/stepscope/history", "HISTORY_DIR")
      ->type_name("DIR");
  app.add_flag("--no-history", options->no_history, "Write neither");
  app.add_flag("--capture-on-incident", options->capture_on_incident,
               "Profile a few steps when latency rises, which stalls the server; implies --allow-profile");
  add("--otlp-endpoint", options->otlp_endpoint, "Push metrics and errors to this OTLP/HTTP collector", "OTLP_ENDPOINT")
      ->type_name("URL");
  app.add_option("--otlp-interval", options->otlp_interval, "How often to push")
      ->type_name("TIME")
      ->capture_default_str();
  app.set_version_flag("-V,--version", "stepscope " + std::string(Version()));
  app.prefix_command();  // As with graphsignal-run, the "--" may be left out.

  return [options, linger, &app](const std::vector<std::string>& trailing) -> int {
    if (linger->count() > 0) options->linger = linger->results().empty() ? "" : linger->results().back();
    options->allow_profile |= options->capture_on_incident;
    std::vector<std::string> command = app.remaining();
    if (!command.empty() && !trailing.empty()) command.emplace_back("--");  // It was the command's own.
    command.insert(command.end(), trailing.begin(), trailing.end());
    observer::Run(*options, command, TerminalProgress());
  };
}

const bool kRunRegistered = Register({
    .order = 80,
    .name = "run",
    .summary = "Run a server with always-on profiling, served at /signals",
    .examples = "  stepscope run -- sglang serve --model-path MODEL\n"
                "  stepscope run --cuda-graph-trace node --linger 10m -- vllm serve MODEL\n"
                "  stepscope run --metrics-port 8000 -- ./start-server.sh",
    .takes_command_line = true,
    .define = DefineRun,
});

}  // namespace
}  // namespace stepscope::cli
