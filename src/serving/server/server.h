#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/core/progress.h"
#include "base/net/http.h"
#include "base/net/url.h"
#include "base/secrets/redactor.h"
#include "knowledge/engines/engine.h"
#include "serving/handover/wrapper_facts.h"
#include "serving/server/launch_command.h"

namespace stepscope::server {

struct Connection {
  std::string url;
  std::string engine;                // An engine's id. If empty, the engine is detected.
  std::string model;                 // If empty, the first model that the server lists.
  std::string api_key;               // If empty, the launch command's key, or else $OPENAI_API_KEY.
  std::string admin_key;             // For the profiler and the cache, where the server has a second key.
  std::vector<std::string> headers;  // "Name: value" or "Name=value"
  net::Tls tls;
  std::optional<double> ready_timeout_s;
  std::optional<double> stall_timeout_s;  // How long a load waits while nothing arrives.
};

// Returns the connection with the URL at which the command will listen, unless it already has one. Throws InputError.
Connection ConnectionTo(const std::vector<std::string>& command, Connection connection);

// Returns, as text, the least deeply nested field of this name that has a value.
std::optional<std::string> FindInfoField(const Json& info, const std::string& key);

// A client for one running server. It sends control requests, and holds what the server says about itself.
class Server {
 public:
  // Gives access to the process of a server that we launched.
  struct Watch {
    std::function<bool()> has_ended;
    std::function<std::string()> last_output;
  };

  // If no command line is given and the server is on this machine, that of the listening process is read. All work with
  // this server reports to `progress`, and is cancelled through it.
  Server(Connection connection, Progress& progress, const std::vector<std::string>& command_line = {});

  void SetAdminKey(std::string key) { redactor_.Learn(connection_.admin_key = std::move(key)); }
  void set_watch(Watch watch) { watch_ = std::move(watch); }
  // `log` receives each POST request and its outcome.
  void set_log(std::function<void(std::string_view)> log) { log_ = std::move(log); }

  // Waits for the server, then reads its engine and its settings. Throws EnvironmentError.
  void WaitUntilReady();

  // Throws if the work is cancelled or the server that we launched has ended. Every wait calls it.
  void Check() const;
  // Returns whether the server has ended or refuses connections. The check does not make the server run a step.
  bool IsGone() const;

  net::Request RequestTo(std::string_view route) const { return RequestTo(route, connection_.api_key); }
  // Sends a request to the profiler or the cache. It neither throws nor logs, and only `cancelled` ends it early.
  net::Response SendAsAdmin(std::string_view method, std::string_view route, const Json& body,
                            std::chrono::milliseconds timeout, const std::function<bool()>& cancelled = {}) const;
  // These throw only what Check() does.
  net::Response Get(std::string_view route) const;
  net::Response Post(std::string_view route, const Json& body, std::chrono::milliseconds timeout) const;
  // Throws EnvironmentError if the status says that the key is missing or wrong.
  void RejectIfUnauthorised(int status, std::string_view route) const;
  std::string Describe(const net::Response& response) const { return redactor_.Text(response.Describe()); }

  Progress& progress() const { return progress_; }
  const std::string& url() const { return base_; }
  const net::Url& address() const { return address_; }
  std::optional<double> stall_timeout_s() const { return connection_.stall_timeout_s; }
  bool launched() const { return static_cast<bool>(watch_.has_ended); }
  const engines::Engine& engine() const { return engine_ == nullptr ? engines::UnknownEngine() : *engine_; }
  const std::string& model() const { return connection_.model; }
  const std::string& admin_key() const { return connection_.admin_key; }
  const secrets::Redactor& redactor() const { return redactor_; }
  // Returns the response of the engine's info route, with keys redacted, or null if it has no such route.
  const Json& info() const { return info_; }
  // Returns false if the server does not answer in time. The earlier information is then kept, and is never refreshed.
  bool RefreshInfo();
  const handover::WrapperFacts& wrapper() const { return wrapper_; }
  // Returns null if the launch command is not known.
  const LaunchCommand* launch_command() const { return launch_command_ ? &*launch_command_ : nullptr; }
  // The server's relative paths start here. It is empty if that is our own working directory.
  const std::filesystem::path& working_directory() const { return working_directory_; }

  // Returns a setting named in the engine's server.toml. The server's own report wins over its launch command.
  std::optional<std::string> Setting(std::string_view name) const;
  // Returns 0 if the setting is not known.
  int Number(std::string_view name) const;
  std::optional<bool> Switch(std::string_view name) const;
  // Returns the maximum number of input and output tokens in a request, or 0 if that is not known.
  int Context() const;

 private:
  net::Request RequestTo(std::string_view route, const std::string& key) const;
  bool ShouldStop() const;
  net::Response Send(net::Request request) const;
  net::Response ProbeReadiness() const;
  void Identify();
  void ReadCommandLine(const std::vector<std::string>& words);

  Connection connection_;
  Progress& progress_;
  net::Url address_;
  std::string base_;
  const engines::Engine* engine_ = nullptr;
  std::optional<LaunchCommand> launch_command_;
  std::filesystem::path working_directory_;
  secrets::Redactor redactor_;
  handover::WrapperFacts wrapper_;
  Watch watch_;
  std::function<void(std::string_view)> log_;
  Json model_card_;  // Our model's entry in /v1/models.
  Json info_;
  bool info_hangs_ = false;
};

}  // namespace stepscope::server
