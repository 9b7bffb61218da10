// The methods of Server that wait for it to be ready and identify its engine.
#include <fmt/core.h>

#include <cstdlib>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/os/clock.h"
#include "base/os/ports.h"
#include "knowledge/engines/server_traits.h"
#include "serving/server/server.h"

namespace stepscope::server {
namespace {

// A large model takes this long to download, load and compile.
constexpr double kStartTimeoutS = 1800;
// If nothing listens at an address that the user gave, a typing error is more likely than a slow start.
constexpr double kListenTimeoutS = 3;
constexpr double kUnreadyTimeoutS = 60;
constexpr double kReportEveryS = 15;
constexpr std::chrono::seconds kInfoTimeout{20};

// Returns null unless the response is a JSON object.
Json ParseObject(const net::Response& response) {
  Json json = response.ok() ? ParseJson(response.body) : Json();
  return json.is_object() ? json : Json();
}

bool RouteIsMissing(const net::Response& response) {
  return response.status == 404 || response.status == 405 || response.status == 501;
}

}  // namespace

net::Response Server::ProbeReadiness() const {
  for (const std::string& route : engine().server.routes.ready) {
    net::Response response = Get(route);
    // A key may guard every route but /health. Identify() finds out later whether our key is right.
    if (!RouteIsMissing(response) && response.status != 401 && response.status != 403) return response;
  }
  net::Response response = Get("/v1/models");
  RejectIfUnauthorised(response.status, "/v1/models");
  return response;
}

void Server::WaitUntilReady() {
  const os::Stopwatch waiting;
  ProgressTask task(progress_, "Waiting for " + base_);
  for (double next_report_s = kReportEveryS;; progress_.Pause(std::chrono::milliseconds(200))) {
    Check();
    const net::Response response = ProbeReadiness();
    if (response.ok()) break;
    if (response.failure == net::Failure::kTls) {
      throw EnvironmentError(
          fmt::format("cannot make a TLS connection to {}: {}. Check the scheme, name the certificate's authority with "
                      "--ca-file, or pass --insecure.",
                      base_, response.error));
    }
    if (RouteIsMissing(response) && !launched()) {
      throw EnvironmentError(
          base_ + " has neither /health nor /v1/models, so it is not an inference server. Check the address.");
    }
    const double waited_s = waiting.Seconds();
    const bool answers = response.status != 0;
    const double default_timeout_s = launched() ? kStartTimeoutS : answers ? kUnreadyTimeoutS : kListenTimeoutS;
    if (waited_s >= connection_.ready_timeout_s.value_or(default_timeout_s)) {
      throw EnvironmentError(
          fmt::format("{} {} after {:.0f} s ({}). Check the address, or wait longer with --ready-timeout SECONDS.",
                      base_, answers ? "is not ready" : "does not answer", waited_s, Describe(response)));
    }
    const std::string status = launched() ? watch_.last_output() : Describe(response);
    task.Update(-1, fmt::format("({:.0f} s) {}", waited_s, status));
    if (waited_s >= next_report_s && !progress_.interactive()) {
      progress_.Note(
          fmt::format("still waiting for {} after {:.0f} s{}{}", base_, waited_s, status.empty() ? "" : ": ", status));
      next_report_s = waited_s + kReportEveryS;
    }
  }
  Identify();
}

void Server::Identify() {
  const net::Response listing = Get("/v1/models");
  RejectIfUnauthorised(listing.status, "/v1/models");
  const Json models = ParseObject(listing);
  if (const auto cards = models.find("data"); cards != models.end()) {
    for (const Json& card : *cards) {
      if (model_card_.is_null() || TextAt(card, "id") == connection_.model) model_card_ = card;
    }
  }
  if (connection_.model.empty()) connection_.model = TextAt(model_card_, "id");
  for (const engines::Engine& candidate : engines::AllEngines()) {
    if (engine_ == nullptr && candidate.server.owned_by == TextAt(model_card_, "owned_by")) engine_ = &candidate;
  }
  // The model list may come from a router or a proxy, so each engine's info route is tried too.
  for (const engines::Engine& candidate : engines::AllEngines()) {
    if (engine_ != nullptr || candidate.server.routes.info_marker.empty()) continue;
    engine_ = &candidate;
    RefreshInfo();
    if (!info_.contains(candidate.server.routes.info_marker)) engine_ = nullptr;
  }
  RefreshInfo();
  if (!launched()) wrapper_ = handover::AskWrapper(base_);
  if (connection_.admin_key.empty()) SetAdminKey(wrapper_.admin_key);
  if (const char* key = std::getenv(engine().server.profiler.admin_key_variable.c_str());
      key != nullptr && connection_.admin_key.empty()) {
    connection_.admin_key = Trim(key);
  }

  // If we have only a script or an address, the listening process shows the engine's own flags.
  if (address_.IsLoopback() && (!launch_command_ || !launch_command_->names_engine())) {
    launch_command_.reset();
    const auto listener = os::FindListener(address_.port);
    if (listener && LaunchCommand(listener->command_line).names_engine()) {
      working_directory_ = listener->working_directory;
      ReadCommandLine(listener->command_line);
    }
  }
}

bool Server::RefreshInfo() {
  if (info_hangs_) return false;
  const auto& routes = engine().server.routes;
  if (routes.info.empty()) info_ = Json();
  for (const std::string& route : routes.info) {
    net::Request request = RequestTo(route);
    // A separate control port is contacted only if we launched the server, and so know that the port is its own.
    if (routes.info_port_offset != 0 && launched() && launch_command_ && launch_command_->Port() == address_.port) {
      const int given = Number("info_port");
      net::Url control = address_;
      control.port =
          launch_command_->HostPort(given > 0 ? given : launch_command_->InnerPort() + routes.info_port_offset);
      if (control.port != 0) request.url = control.Origin() + route;
    }
    request.timeout = kInfoTimeout;
    const net::Response response = Send(std::move(request));
    // SGLang asks its scheduler for this. If that is frozen, every further request would time out too.
    if (response.timed_out) {
      info_hangs_ = true;
      progress_.Note(fmt::format("{}{} did not answer within {} s, so the server may be frozen or very busy", base_,
                                 route, kInfoTimeout.count()));
      return false;
    }
    info_ = redactor_.Value(ParseObject(response));
    if (!info_.is_null()) break;
  }
  return true;
}

}  // namespace stepscope::server
