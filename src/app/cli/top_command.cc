#include <CLI/CLI.hpp>
#include <memory>
#include <utility>

#include "app/cli/command.h"
#include "base/net/url.h"
#include "monitor/observer/plan.h"
#include "monitor/top/top.h"

namespace stepscope::cli {
namespace {

Runner DefineTop(CLI::App& app) {
  struct Flags : top::TopOptions {
    std::string host;
    int port = observer::kDefaultPort;
  };
  const auto flags = std::make_shared<Flags>();
  app.add_option("FILE", flags->file, "A state that `stepscope run` saved, in place of a live one");
  app.add_option("--url", flags->url, "Where `stepscope run` listens; by default http://127.0.0.1:18259")
      ->excludes("FILE");
  app.add_option("--listen-host,--host", flags->host, "Its host, in place of --url")
      ->envname(observer::VariableName("LISTEN_HOST"));
  app.add_option("--listen-port,--port", flags->port, "Its port, in place of --url")
      ->envname(observer::VariableName("LISTEN_PORT"))
      ->check(CLI::Range(1, 65535).description(""));
  app.add_flag("--once", flags->once, "Print one page and exit");
  app.add_option("--window", flags->window,
                 "What the times cover, such as 60s or all; by default 10s, or all with --once")
      ->type_name("TIME");
  app.add_option("--interval", flags->interval, "How often to refresh")->type_name("TIME")->capture_default_str();
  app.add_option("--rows", flags->rows, "Rows in each table");

  return [flags](const std::vector<std::string>&) {
    if (flags->file.starts_with("http://") || flags->file.starts_with("https://"))
      flags->url = std::exchange(flags->file, "");
    if (flags->url.empty()) flags->url = net::UrlOfListener(flags->host, flags->port);
    top::Top(*flags);
    return 0;
  };
}

const bool kTopRegistered = Register({
    .order = 90,
    .name = "top",
    .summary = "Show /signals live in the terminal",
    .examples = "  stepscope top\n"
                "  stepscope top --once --window 5m --url http://gpu-node:18259",
    .define = DefineTop,
});

}  // namespace
}  // namespace stepscope::cli
