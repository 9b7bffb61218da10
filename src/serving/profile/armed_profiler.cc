#include "serving/profile/armed_profiler.h"

#include <fmt/core.h>

#include "base/core/error.h"
#include "knowledge/engines/server_traits.h"

namespace stepscope::profile {
namespace {

// Starting CUPTI on every rank can take a minute.
constexpr std::chrono::minutes kStartTimeout{5};
// The server acts on a stop whether or not we wait for its answer.
constexpr std::chrono::seconds kFinalStopTimeout{10};

std::string AdviceOnRefusal(const engines::Engine& engine, const net::Response& response) {
  if (response.status == 404 && !engine.server.profiler.missing_route_advice.empty())
    return engine.server.profiler.missing_route_advice;
  if (response.status == 404) return "Check that the address is the engine's own and not a router's.";
  return "Another capture may be running: let it end, or POST /stop_profile. The server's log has the reason.";
}

}  // namespace

ArmedProfiler::ArmedProfiler(const server::Server& server, const Json& body, std::filesystem::path scratch)
    : server_(server),
      scratch_(std::move(scratch)),
      may_be_pending_(server.engine().server.profiler.stop_leaves_pending &&
                      (body.contains("profile_by_stage") || body.contains("start_step"))) {
  // A server that we launched dies with us, so it needs no guard process.
  if (!server.launched()) guard_.emplace([this] { Disarm(kStartTimeout); });
  try {
    Start(body);
  } catch (const Error&) {
    Disarm(kFinalStopTimeout);
    throw;
  }
}

void ArmedProfiler::Start(const Json& body) {
  // This request is never retried, because a second start can replace a running recording.
  const net::Response response = server_.Post("/start_profile", body, kStartTimeout);
  if (response.ok()) return;
  const bool may_have_started = response.status == 0 ? response.failure != net::Failure::kUnreachable
                                                     : response.status == 502 || response.status == 504;
  if (!may_have_started) MarkFinished();
  server_.RejectIfUnauthorised(response.status, "/start_profile");
  throw EnvironmentError(fmt::format(
      "{} did not start its profiler: /start_profile gave {}. {}", server_.engine().name, server_.Describe(response),
      response.status == 0 ? "See the server's log." : AdviceOnRefusal(server_.engine(), response)));
}

ArmedProfiler::~ArmedProfiler() { Disarm(kFinalStopTimeout); }

net::Response ArmedProfiler::Stop(std::chrono::milliseconds timeout) {
  net::Response response = server_.Post("/stop_profile", Json::object(), timeout);
  // A refusal means that the profiler had already stopped. After a broken connection, the stop is sent again later.
  running_ = response.status == 0 && response.failure != net::Failure::kTimeout;
  return response;
}

void ArmedProfiler::Disarm(std::chrono::milliseconds timeout) const {
  // This also runs in destructors and in the guard process, so it avoids Server::Post, which throws and logs.
  const auto post = [&](std::string_view route, const Json& body) {
    return server_.SendAsAdmin("POST", route, body, timeout);
  };
  net::Response response;
  if (running_) response = post("/stop_profile", Json::object());
  if (may_be_pending_ && !server_.launched() && response.failure == net::Failure::kNone) {
    // Only another start cancels a recording that has not begun.
    response =
        post("/start_profile", {{"output_dir", scratch_.string()}, {"activities", {"CPU"}}, {"with_stack", false}});
    if (response.ok() || response.failure == net::Failure::kTimeout) response = post("/stop_profile", Json::object());
  }
  if (response.failure == net::Failure::kTimeout && !server_.launched()) {
    server_.progress().Warn(
        fmt::format("{} has not confirmed that its profiler stopped. To be sure, POST {}/stop_profile later.",
                    server_.engine().name, server_.url()));
  }
}

}  // namespace stepscope::profile
