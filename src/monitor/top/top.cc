#include "monitor/top/top.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/net/http.h"
#include "base/net/url.h"
#include "monitor/observer/last_state.h"
#include "monitor/observer/plan.h"
#include "monitor/top/screen.h"
#include "monitor/top/signals_index.h"
#include "monitor/top/view.h"

namespace stepscope::top {
namespace {

constexpr std::size_t kUsualRows = 15;

Json ParseSignals(const std::string& text, const std::string& origin) {
  Json signals = ParseJson(text);
  if (Member(signals, "metrics").is_array()) return signals;
  throw InputError(origin +
                   " is not a /signals document. Give the address of a `stepscope run`, or a state that it saved.");
}

Json FetchSignals(const std::string& address, const std::string& window) {
  const net::Url url = net::ParseUrl(address);
  const std::string page = url.Origin() + url.path + (url.path.ends_with("/signals") ? "" : "/signals");
  net::Request request{.url = page + (window == "all" ? "" : "?window=" + window), .timeout = std::chrono::seconds(5)};
  if (const std::string token = observer::Variable("LISTEN_TOKEN"); !token.empty())
    request.headers.push_back("Authorization: Bearer " + token);
  const net::Response response = net::Send(request);
  if (response.ok()) return ParseSignals(response.body, page);
  if (response.status == 401) throw EnvironmentError(page + " needs its token. Set STEPSCOPE_LISTEN_TOKEN.");
  if (response.status == 400) throw InputError(TextAt(Json::parse(response.body, nullptr, false), "error"));
  std::string message = fmt::format("cannot read {}: {}. Start the engine with `stepscope run`, or give --url.", page,
                                    response.Describe());
  if (const auto saved = observer::SavedStates(); !saved.empty() && url.IsLoopback()) {
    message += " The last run to end here: stepscope top " + ShellQuote(saved.back().string());
  }
  throw EnvironmentError(message);
}

// Tables give up rows until the page fits.
std::string FitPage(const Json& signals, std::size_t rows, std::size_t height) {
  for (std::size_t tried = rows != 0 ? rows : 30;; tried = tried * 3 / 4) {
    std::string page = render::ToText(ViewOf(signals, {.rows = tried}), StyleOf(STDOUT_FILENO));
    if (rows != 0 || tried <= 3 || static_cast<std::size_t>(std::count(page.begin(), page.end(), '\n')) < height)
      return page;
  }
}

void Watch(const TopOptions& options, Nanos interval) {
  const std::string recent = options.window.empty() || options.window == "all" ? "10s" : options.window;
  bool whole_run = options.window == "all";
  Json signals = FetchSignals(options.url, whole_run ? "all" : recent);
  Screen screen;
  for (std::string trouble;;) {
    screen.Draw(FitPage(signals, options.rows, screen.Height()),
                trouble.empty() ? "q quits; w switches between recent times and the whole run" : trouble);
    const char key = screen.AwaitKey(interval);
    if (key == 'q') return;
    whole_run ^= key == 'w';
    try {
      signals = FetchSignals(options.url, whole_run ? "all" : recent);
      trouble.clear();
    } catch (const Error& error) {
      trouble = std::string("Out of date: ") + error.what();
    }
  }
}

}  // namespace

void Top(const TopOptions& options) {
  const Nanos interval = std::max<Nanos>(observer::ParseDuration(options.interval, "--interval"), 100'000'000);
  if (!options.window.empty() && options.window != "all") observer::ParseDuration(options.window, "--window");
  if (!options.file.empty() && !options.window.empty() && options.window != "all") {
    throw InputError("a saved state covers the whole run. Leave --window out.");
  }
  if (options.file.empty() && !options.once && isatty(STDOUT_FILENO)) return Watch(options, interval);
  const Json signals = options.file.empty() ? FetchSignals(options.url, options.window.empty() ? "all" : options.window)
                                            : ParseSignals(ReadFile(options.file), options.file);
  const ViewOptions view{.rows = options.rows != 0 ? options.rows : kUsualRows, .tracebacks = true};
  fmt::print("{}", render::ToText(ViewOf(signals, view), StyleOf(STDOUT_FILENO)));
}

}  // namespace stepscope::top
