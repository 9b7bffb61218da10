#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>
#include <utility>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/cli/screen.h"
#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "base/net/url.h"
#include "monitor/observer/options.h"
#include "monitor/top/signals_source.h"
#include "monitor/top/view.h"

namespace stepscope::cli {
namespace {

constexpr std::size_t kTopRowsPrinted = 15;

struct TopFlags {
  std::string url, host, file, window, interval = "1s";
  int port = observer::kDefaultPort;
  std::size_t rows = 0;  // 0 shows as many as fit.
  bool once = false;
};

// Removes a quarter of each table's rows at a time until the text fits the screen.
std::string FitToScreen(const Json& signals, std::size_t rows, std::size_t height) {
  constexpr std::size_t kMaxRows = 30, kMinRows = 3;
  for (std::size_t tried = rows != 0 ? rows : kMaxRows;; tried = tried * 3 / 4) {
    std::string text = render::ToText(top::MakeView(signals, {.rows = tried}), StyleOf(STDOUT_FILENO));
    if (rows != 0 || tried <= kMinRows || static_cast<std::size_t>(std::ranges::count(text, '\n')) < height)
      return text;
  }
}

void WatchSignals(const TopFlags& flags, Nanos interval) {
  const std::string recent = flags.window.empty() || flags.window == "all" ? "10s" : flags.window;
  bool whole_run = flags.window == "all";
  Json signals = top::FetchSignals(flags.url, whole_run ? "all" : recent);
  Screen screen;
  for (std::string problem;;) {
    screen.Draw(FitToScreen(signals, flags.rows, screen.Height()),
                problem.empty() ? "q quits; w switches between recent times and the whole run" : problem);
    const char key = screen.AwaitKey(interval);
    if (key == 'q') return;
    whole_run ^= key == 'w';
    try {
      signals = top::FetchSignals(flags.url, whole_run ? "all" : recent);
      problem.clear();
    } catch (const Error& error) {
      problem = std::string("Out of date: ") + error.what();
    }
  }
}

void RunTop(const TopFlags& flags) {
  const Nanos interval = std::max<Nanos>(ParseDuration(flags.interval, "--interval"), 100 * kMillisecond);
  if (!flags.window.empty() && flags.window != "all") ParseDuration(flags.window, "--window");
  if (!flags.file.empty() && !flags.window.empty() && flags.window != "all") {
    throw InputError("a saved state covers the whole run. Leave --window out.");
  }
  if (flags.file.empty() && !flags.once && isatty(STDOUT_FILENO)) return WatchSignals(flags, interval);
  const Json signals = flags.file.empty() ? top::FetchSignals(flags.url, flags.window.empty() ? "all" : flags.window)
                                          : top::ReadSignals(flags.file);
  const top::ViewOptions view{.rows = flags.rows != 0 ? flags.rows : kTopRowsPrinted, .tracebacks = true};
  WriteToStandardOutput(render::ToText(top::MakeView(signals, view), StyleOf(STDOUT_FILENO)));
}

Runner DefineTop(CLI::App& app) {
  const auto flags = std::make_shared<TopFlags>();
  app.add_option("FILE", flags->file);
  app.add_option("--url", flags->url)->type_name("URL")->excludes("FILE");
  app.add_option("--listen-host,--host", flags->host)->envname(observer::VariableName("LISTEN_HOST"));
  app.add_option("--listen-port,--port", flags->port)
      ->envname(observer::VariableName("LISTEN_PORT"))
      ->check(CLI::Range(1, 65535))
      ->capture_default_str();
  app.add_flag("--once", flags->once);
  app.add_option("--window", flags->window)->type_name("TIME");
  app.add_option("--interval", flags->interval)->type_name("TIME")->capture_default_str();
  app.add_option("--rows", flags->rows);
  return [flags](const std::vector<std::string>&) {
    if (flags->file.starts_with("http://") || flags->file.starts_with("https://"))
      flags->url = std::exchange(flags->file, "");
    if (flags->url.empty()) flags->url = net::UrlOfListener(flags->host, flags->port);
    RunTop(*flags);
    return 0;
  };
}

const bool kTopRegistered = Register({
    .order = 90,
    .name = "top",
    .summary = "Show the live state of a server under `stepscope run` in the terminal.",
    .examples = "  stepscope top\n"
                "  stepscope top --once --window 5m --url http://gpu-node:18259",
    .define = DefineTop,
});

}  // namespace
}  // namespace stepscope::cli
