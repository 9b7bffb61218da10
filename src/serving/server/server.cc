#include "serving/server/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "knowledge/engines/server_traits.h"

namespace stepscope::server {
namespace {

// SGLang's /health gives up after 20 s.
constexpr std::chrono::seconds kRequestTimeout{30};

std::string HeaderLine(const std::string& text) {
  const std::size_t separator = text.find_first_of(":=");
  if (separator == 0 || separator == std::string::npos || text.find_first_of("\r\n") != std::string::npos) {
    throw InputError("a --header is malformed. Write it on one line, like \"Name: value\".");
  }
  return fmt::format("{}: {}", text.substr(0, separator), Trim(text.substr(separator + 1)));
}

}  // namespace

Connection ConnectionTo(const std::vector<std::string>& command, Connection connection) {
  if (!connection.url.empty()) return connection;
  const LaunchCommand parsed(command, engines::FindEngine(connection.engine));
  connection.url = parsed.Url();
  if (connection.url.empty()) throw InputError(parsed.ExplainMissingUrl());
  return connection;
}

std::optional<std::string> FindInfoField(const Json& info, const std::string& key) {
  std::vector<const Json*> queue = {&info};
  for (std::size_t i = 0; i < queue.size(); ++i) {
    const Json& node = *queue[i];
    if (const auto field = node.find(key); field != node.end() && !field->is_null() && field->is_primitive()) {
      return field->is_string() ? field->get<std::string>() : field->dump();
    }
    for (const Json& child : node) {
      if (child.is_structured()) queue.push_back(&child);
    }
  }
  return std::nullopt;
}

Server::Server(Connection connection, Progress& progress, const std::vector<std::string>& command_line)
    : connection_(std::move(connection)),
      progress_(progress),
      address_(net::ParseUrl(connection_.url)),
      engine_(engines::FindEngine(connection_.engine)) {
  // Users often paste the base URL of an OpenAI client, which ends in /v1.
  if (address_.path.ends_with("/v1")) address_.path.resize(address_.path.size() - 3);
  base_ = address_.Origin() + address_.path;

  if (!command_line.empty()) {
    ReadCommandLine(command_line);
    if (connection_.api_key.empty()) connection_.api_key = launch_command_->ApiKey();
    if (connection_.admin_key.empty()) connection_.admin_key = launch_command_->Setting("admin_key").value_or("");
  }
  if (const char* key = std::getenv("OPENAI_API_KEY"); key != nullptr && connection_.api_key.empty()) {
    connection_.api_key = key;
  }
  for (std::string* key : {&connection_.api_key, &connection_.admin_key}) {
    *key = std::string(Trim(*key));
    if (key->find_first_of("\r\n") != std::string::npos) throw InputError("the API key spans lines. Check its value.");
    redactor_.Learn(*key);
  }
  redactor_.LearnFromEnvironment();
  for (std::string& header : connection_.headers) {
    header = HeaderLine(header);
    redactor_.Learn(header.substr(header.find(':') + 1));
  }
  redactor_.LearnFromCommandLine({connection_.url});
}

void Server::ReadCommandLine(const std::vector<std::string>& words) {
  launch_command_.emplace(words, engine_, working_directory_);
  if (engine_ == nullptr) engine_ = launch_command_->engine();
  redactor_.LearnFromCommandLine(words);
  redactor_.LearnFromCommandLine(launch_command_->config_flags());
}

void Server::Check() const {
  progress_.ThrowIfCancelled();
  if (launched() && watch_.has_ended()) throw EnvironmentError("the server died.");
}

bool Server::IsGone() const {
  if (launched()) return watch_.has_ended();
  net::Request request = RequestTo("/v1/models");
  request.timeout = std::chrono::seconds(2);
  const net::Response response = Send(std::move(request));
  return response.failure == net::Failure::kUnreachable && !response.timed_out;
}

net::Request Server::RequestTo(std::string_view route, const std::string& key) const {
  net::Request request{.url = base_ + std::string(route),
                       .headers = connection_.headers,
                       .timeout = kRequestTimeout,
                       .tls = connection_.tls};
  const auto authorises = [](const std::string& header) { return Lower(header).starts_with("authorization:"); };
  if (!key.empty() && std::none_of(request.headers.begin(), request.headers.end(), authorises)) {
    request.headers.push_back("Authorization: Bearer " + key);
  }
  return request;
}

bool Server::ShouldStop() const { return progress_.cancelled() || (launched() && watch_.has_ended()); }

net::Response Server::Send(net::Request request) const {
  request.cancelled = [this] { return ShouldStop(); };
  net::Response response = net::Send(std::move(request));
  if (response.failure != net::Failure::kNone) Check();
  return response;
}

net::Response Server::Get(std::string_view route) const { return Send(RequestTo(route)); }

net::Response Server::SendAsAdmin(std::string_view method, std::string_view route, const Json& body,
                                  std::chrono::milliseconds timeout, const std::function<bool()>& cancelled) const {
  const auto send_with = [&](const std::string& key) {
    net::Request request = RequestTo(route, key);
    request.method = method;
    request.body = DumpJson(body, -1);
    request.timeout = timeout;
    request.cancelled = cancelled;
    return net::Send(std::move(request));
  };
  if (connection_.admin_key.empty()) return send_with(connection_.api_key);
  net::Response response = send_with(connection_.admin_key);
  // A server that has no admin key expects its ordinary key.
  return response.status == 401 && !connection_.api_key.empty() ? send_with(connection_.api_key) : response;
}

net::Response Server::Post(std::string_view route, const Json& body, std::chrono::milliseconds timeout) const {
  if (log_) log_(fmt::format("POST {}{} {}", base_, route, DumpJson(body, -1)));
  net::Response response = SendAsAdmin("POST", route, body, timeout, [this] { return ShouldStop(); });
  if (log_) log_(fmt::format("{} answered {}", route, Describe(response)));
  if (response.failure != net::Failure::kNone) Check();
  return response;
}

void Server::RejectIfUnauthorised(int status, std::string_view route) const {
  if (status != 401 && status != 403) return;
  const std::string& variable = engine().server.profiler.admin_key_variable;
  if (!variable.empty() && (route.ends_with("_profile") || route == engine().server.routes.flush_cache)) {
    throw EnvironmentError(
        status == 403
            ? fmt::format("{} lets only its admin use {}, and was launched without an admin key (HTTP 403). Set {} for "
                          "both the server and stepscope, or launch it with `stepscope run --allow-profile`.",
                          engine().name, route, variable)
            : fmt::format("{}{} {} (HTTP 401). Give the server's admin key with --admin-api-key or in {}.", base_,
                          route, connection_.admin_key.empty() ? "needs the admin key" : "rejected the admin key",
                          variable));
  }
  throw EnvironmentError(
      fmt::format("{}{} {} (HTTP {}). Give the server's key with --api-key or in OPENAI_API_KEY.", base_, route,
                  connection_.api_key.empty() ? "needs an API key" : "rejected the API key", status));
}

std::optional<std::string> Server::Setting(std::string_view name) const {
  if (const auto source = engine().server.settings.find(name); source != engine().server.settings.end()) {
    for (const std::string& key : source->second.keys) {
      for (const Json* document : {&model_card_, &info_}) {
        if (auto field = FindInfoField(*document, key)) return field;
      }
    }
  }
  return launch_command_ ? launch_command_->Setting(name) : std::nullopt;
}

int Server::Number(std::string_view name) const {
  constexpr int kMaxValue = 1'000'000'000;
  const int number = ParseNumber<int>(TrimNumberPrefix(Setting(name).value_or(""))).value_or(0);
  return number > 0 && number <= kMaxValue ? number : 0;
}

std::optional<bool> Server::Switch(std::string_view name) const {
  const std::optional<std::string> value = Setting(name);
  if (!value) return std::nullopt;
  return Lower(*value) != "false";
}

int Server::Context() const {
  const int context = Number("context");
  return context > 0 ? context : engine().server.generation.default_context;
}

}  // namespace stepscope::server
