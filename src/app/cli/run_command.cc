#include <CLI/CLI.hpp>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/terminal.h"
#include "base/core/version.h"
#include "monitor/observer/run.h"

namespace stepscope::cli {
namespace {

Runner DefineRun(CLI::App& app) {
  const auto options = std::make_shared<observer::RunOptions>();
  const auto variable = observer::VariableName;
  app.set_version_flag("-V,--version", "stepscope " + std::string(Version()));
  app.option_defaults()->group("Metrics");
  app.add_option("--listen-host", options->listen_host)->envname(variable("LISTEN_HOST"))->capture_default_str();
  app.add_option("--listen-port", options->listen_port)
      ->envname(variable("LISTEN_PORT"))
      ->check(CLI::Range(0, 65535))
      ->capture_default_str();
  app.add_option("--metrics-port", options->metrics_port)->check(CLI::Range(1, 65535));
  app.add_option("--metrics-path", options->metrics_path);
  app.add_option("--interval", options->interval)->type_name("TIME")->capture_default_str();
  app.add_option("--otlp-endpoint", options->otlp_endpoint)->envname(variable("OTLP_ENDPOINT"))->type_name("URL");
  app.add_option("--otlp-interval", options->otlp_interval)->type_name("TIME")->capture_default_str();
  const CLI::Option* linger = app.add_option("--linger")->expected(0, 1)->type_name("[TIME]");
  app.add_option("--state-file", options->state_file)->type_name("FILE");

  app.option_defaults()->group("Kernel times");
  const auto set_graph_trace = [options](const std::string& choice) {
    options->cuda_graph_trace = choice == "node" ? snapshot::GraphTrace::kNode : snapshot::GraphTrace::kGraph;
  };
  app.add_option_function<std::string>("--cuda-graph-trace", set_graph_trace)
      ->envname(variable("CUDA_GRAPH_TRACE"))
      ->check(CLI::IsMember({"graph", "node"}));
  app.add_option_function<std::string>(
         "--rocm-kernel-trace", [options](const std::string& choice) { options->rocm_kernel_trace = choice == "all"; })
      ->envname(variable("ROCM_KERNEL_TRACE"))
      ->check(CLI::IsMember({"none", "all"}))
      ->default_str("none");
  app.add_flag("--allow-profile", options->allow_profile);
  app.add_flag("--no-inject", options->no_inject);
  app.add_option("--catalog", options->catalogs)->allow_extra_args(false)->type_name("FILE");

  app.option_defaults()->group("Incidents and history");
  app.add_option("--stall-after", options->stall_after)->type_name("TIME")->capture_default_str();
  app.add_flag("--capture-on-incident", options->capture_on_incident);
  app.add_option("--history-dir", options->history_dir)->envname(variable("HISTORY_DIR"))->type_name("DIR");
  app.add_flag("--no-history", options->no_history);
  app.prefix_command();  // As with graphsignal-run, the "--" may be left out.

  return [options, linger, &app](const std::vector<std::string>& trailing) -> int {
    if (linger->count() > 0) options->linger = linger->results().empty() ? "" : linger->results().back();
    options->allow_profile |= options->capture_on_incident;
    std::vector<std::string> command = app.remaining();
    if (!command.empty() && !trailing.empty()) command.emplace_back("--");  // This "--" was part of the command.
    command.insert(command.end(), trailing.begin(), trailing.end());
    observer::Run(*options, command, TerminalProgress());
  };
}

const bool kRunRegistered = Register({
    .order = 80,
    .name = "run",
    .summary = "Launch a server and monitor it, serving its state at /signals and /metrics.",
    .examples = "  stepscope run -- sglang serve --model-path MODEL\n"
                "  stepscope run --metrics-port 8000 --linger 10m -- ./start-server.sh",
    .takes_command_line = true,
    .define = DefineRun,
});

}  // namespace
}  // namespace stepscope::cli
