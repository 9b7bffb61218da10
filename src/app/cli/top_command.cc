#include <CLI/CLI.hpp>
#include <memory>
#include <utility>

#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>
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
  std::string url;
  std::string host;
  int port = observer::kDefaultPort;
  std::string file;    // A saved state, in place of the URL.
  std::string window;  // Empty: 10s live, and the whole run with `once`. "all" is the whole run.
  std::string interval = "1s";
  std::size_t rows = 0;  // 0: as many as fit.
  bool once = false;
};

// Tables give up a quarter of their rows at a time until the page fits.
std::string FitPage(const Json& signals, std::size_t rows, std::size_t height) {
  constexpr std::size_t kMostRows = 30, kFewestRows = 3;
  for (std::size_t tried = rows != 0 ? rows : kMostRows;; tried = tried * 3 / 4) {
    std::string page = render::ToText(top::ViewOf(signals, {.rows = tried}), StyleOf(STDOUT_FILENO));
    if (rows != 0 || tried <= kFewestRows || static_cast<std::size_t>(std::ranges::count(page, '\n')) < height)
      return page;
  }
}

void WatchSignals(const TopFlags& flags, Nanos interval) {
  const std::string recent = flags.window.empty() || flags.window == "all" ? "10s" : flags.window;
  bool whole_run = flags.window == "all";
  Json signals = top::FetchSignals(flags.url, whole_run ? "all" : recent);
  Screen screen;
  for (std::string trouble;;) {
    screen.Draw(FitPage(signals, flags.rows, screen.Height()),
                trouble.empty() ? "q quits; w switches between recent times and the whole run" : trouble);
    const char key = screen.AwaitKey(interval);
    if (key == 'q') return;
    whole_run ^= key == 'w';
    try {
      signals = top::FetchSignals(flags.url, whole_run ? "all" : recent);
      trouble.clear();
    } catch (const Error& error) {
      trouble = std::string("Out of date: ") + error.what();
    }
  }
}

// Prints one page where the output is no terminal.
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
  WriteToStandardOutput(render::ToText(top::ViewOf(signals, view), StyleOf(STDOUT_FILENO)));
}

Runner DefineTop(CLI::App& app) {
  const auto flags = std::make_shared<TopFlags>();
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
    RunTop(*flags);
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
