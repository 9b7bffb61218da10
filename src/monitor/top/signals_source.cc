#include "monitor/top/signals_source.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>
#include "base/core/error.h"
#include "base/core/text.h"
#include "base/io/byte_source.h"
#include "base/net/http.h"
#include "base/net/url.h"
#include "base/secrets/redactor.h"
#include "monitor/observer/last_state.h"
#include "monitor/observer/options.h"

namespace stepscope::top {
namespace {

Json ParseSignals(const std::string& text, const std::string& origin) {
  Json signals = ParseJson(text);
  if (!Member(signals, "metrics").is_array()) {
    throw InputError(origin +
                     " is not a /signals document. Give the address of a `stepscope run`, or a state that it saved.");
  }
  // The filter of the version that wrote it may have let more through.
  for (const char* part : {"errors", "findings", "incidents", "sources"})
    signals[part] = secrets::Redactor().Messages(std::move(signals[part]));
  signals["resources"] = secrets::Redactor().Value(std::move(signals["resources"]));
  return signals;
}

}  // namespace

Json FetchSignals(const std::string& address, const std::string& window) {
  const net::Url url = net::ParseUrl(address);
  const std::string route = url.Origin() + url.path + (url.path.ends_with("/signals") ? "" : "/signals");
  net::Request request{.url = route + (window == "all" ? "" : "?window=" + window), .timeout = std::chrono::seconds(5)};
  if (const std::string token = observer::Variable("LISTEN_TOKEN"); !token.empty())
    request.headers.push_back("Authorization: Bearer " + token);
  const net::Response response = net::Send(std::move(request));
  if (response.ok()) return ParseSignals(response.body, route);
  if (response.status == 401) throw EnvironmentError(route + " needs its token. Set STEPSCOPE_LISTEN_TOKEN.");
  if (response.status == 400) throw InputError(TextAt(ParseJson(response.body), "error"));
  std::string message = fmt::format("cannot read {}: {}. Start the engine with `stepscope run`, or give --url.", route,
                                    response.Describe());
  if (const auto saved = observer::SavedStates(); !saved.empty() && url.IsLoopback()) {
    message += " To see the last run that ended here: stepscope top " + ShellQuote(saved.back().string());
  }
  throw EnvironmentError(message);
}

Json ReadSignals(const std::string& file) { return ParseSignals(io::ReadTextFile(file), file); }

}  // namespace stepscope::top
