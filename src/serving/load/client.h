#pragma once

#include <optional>
#include <string>
#include <vector>

#include "serving/load/request.h"
#include "serving/server/server.h"

namespace stepscope::load {

struct ClientOptions {
  std::string backend;  // One of Backends(); empty for the engine's usual route.
  bool stream = true;
  bool ignore_eos = true;
  bool keep_text = false;
  std::optional<double> temperature = 0;  // Nothing: the server's.
  std::optional<double> top_p;
  int beam_width = 0;  // 0: the launch line's, else the server's default.
  std::vector<std::string> stop;
  std::string extra_body;  // A JSON object, merged into each request.
  double timeout_s = 6 * 3600;
  double expected_silence_s = 0;  // The server does not count as frozen before this time.
  std::string route;              // In place of the back end's. Its ending may say which kind it is.
  bool prefers_chat = false;      // Where neither the back end nor the route says.
  bool must_chat = false;
  Json sampling = Json::object();       // Further sampling parameters.
  Json native_fields = Json::object();  // For SGLang's own route.
  std::optional<int> logprobs;
  std::string template_arguments;  // A JSON object, for the chat route.
};

// The names that --backend takes: ours and those of SGLang's client.
std::vector<std::string> Backends();
// The engine that a backend's name implies, or null.
const engines::Engine* EngineOfBackend(std::string_view backend);

// Writes generation requests in one server's dialect.
class Client {
 public:
  // Throws InputError where the engine lacks the route.
  Client(const server::Server& server, ClientOptions options);

  const server::Server& server() const { return server_; }
  const ClientOptions& options() const { return options_; }
  Api api() const { return api_; }
  std::string_view route() const;
  // As SGLang's client would name this engine and route.
  std::string BackendName() const;
  bool TakesTokenIds() const;
  bool TakesCacheSalt() const { return !server_.engine().server.generation.cache_salt_field.empty(); }

  net::Request RequestFor(const Prompt& prompt) const;
  // Throws EnvironmentError for a record that failed. `what` names the request.
  void RequireSuccess(const Record& record, std::string_view what) const;

 private:
  const server::Server& server_;
  ClientOptions options_;
  Api api_ = Api::kCompletions;
  Json extra_ = Json::object();
};

}  // namespace stepscope::load
