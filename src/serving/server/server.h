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
#include "serving/server/launch_line.h"

namespace stepscope::server {

struct Connection {
  std::string url;
  std::string engine;                // An id; empty to recognise it.
  std::string model;                 // Empty: the first that the server lists.
  std::string api_key;               // Empty: the launch line's, else $OPENAI_API_KEY.
  std::string admin_key;             // For the profiler and the cache, where the server has a second key.
  std::vector<std::string> headers;  // "Name: value" or "Name=value"
  net::Tls tls;
  std::optional<double> ready_timeout_s;
  std::optional<double> stall_timeout_s;  // How long a load waits while nothing arrives.
};

// With the address at which the command will listen, unless it has one. Throws InputError.
Connection ConnectionTo(const std::vector<std::string>& command, Connection connection);

// The shallowest field of that name that has a value, as text.
std::optional<std::string> FieldOfInfo(const Json& info, const std::string& key);

// One running server: how to ask it, and what it says about itself.
class Server {
 public:
  // For a server that we launched.
  struct Watch {
    std::function<bool()> has_ended;
    std::function<std::string()> last_words;
  };

  // Without a command line, that of the process which listens on the port is read, where that is on this machine.
  // All work with this server reports to `progress`, and is cancelled through it.
  Server(Connection connection, Progress& progress, const std::vector<std::string>& command_line = {});

  void SetAdminKey(std::string key) { redactor_.Learn(connection_.admin_key = std::move(key)); }
  void set_watch(Watch watch) { watch_ = std::move(watch); }
  // Is told of each request that changes something.
  void set_log(std::function<void(std::string_view)> log) { log_ = std::move(log); }

  // Shows progress meanwhile, then learns the engine and its settings. Throws EnvironmentError.
  void WaitUntilReady();

  // Throws where the work is cancelled or the server that we launched has ended. Every wait calls it.
  void Check() const;
  // Whether it is gone, as far as a cheap look can tell. The look costs the server no step.
  bool IsGone() const;

  net::Request RequestTo(std::string_view route) const { return RequestTo(route, connection_.api_key); }
  // For the profiler and the cache. It neither throws nor logs, and only `cancelled` ends it early.
  net::Response SendAsAdmin(std::string_view method, std::string_view route, const Json& body,
                            std::chrono::milliseconds timeout, const std::function<bool()>& cancelled = {}) const;
  // These throw only what Check() does.
  net::Response Get(std::string_view route) const;
  net::Response Post(std::string_view route, const Json& body, std::chrono::milliseconds timeout) const;
  // Throws EnvironmentError where the status says that the key is missing or wrong.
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
  // Redacted. Null where the engine has no such route.
  const Json& info() const { return info_; }
  // False where the server does not answer in time. The earlier information is then kept, and it is not asked again.
  bool RefreshInfo();
  const handover::WrapperFacts& wrapper() const { return wrapper_; }
  // Null where the command line is not known.
  const LaunchLine* launch_line() const { return launch_line_ ? &*launch_line_ : nullptr; }
  // Where the server's relative paths start; empty for our own folder.
  const std::filesystem::path& working_directory() const { return working_directory_; }

  // A setting of the engine's server.toml: what the server says, else what its command line does.
  std::optional<std::string> Setting(std::string_view name) const;
  // 0 where it is not known.
  int Number(std::string_view name) const;
  std::optional<bool> Switch(std::string_view name) const;
  // The most tokens that a request may have, in and out together; 0 where it is not known.
  int Context() const;

 private:
  net::Request RequestTo(std::string_view route, const std::string& key) const;
  bool ShouldGiveUp() const;
  net::Response Send(net::Request request) const;
  net::Response ProbeReadiness() const;
  void Identify();
  void ReadCommandLine(const std::vector<std::string>& words);

  Connection connection_;
  Progress& progress_;
  net::Url address_;
  std::string base_;
  const engines::Engine* engine_ = nullptr;
  std::optional<LaunchLine> launch_line_;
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
