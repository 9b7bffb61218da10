#pragma once

#include <optional>
#include <string>
#include <vector>

#include "serving/load/request.h"
#include "serving/server/server.h"

namespace stepscope::load {

struct ClientOptions {
  std::string backend;  // One of Backends(), or empty for the engine's default route.
  bool stream = true;
  bool ignore_eos = true;
  bool keep_text = false;
  std::optional<double> temperature = 0;  // If empty, the server's default applies.
  std::optional<double> top_p;
  int beam_width = 0;  // If 0, the server's own setting applies.
  std::vector<std::string> stop;
  std::string extra_body;  // A JSON object that is merged into each request.
  double timeout_s = 6 * 3600;
  double expected_silence_s = 0;  // The server does not count as frozen before this time.
  std::string route;              // Overrides the backend's path. Its ending may select the API.
  bool prefers_chat = false;      // Use the chat route unless the backend or `route` selects another.
  bool must_chat = false;
  Json sampling = Json::object();       // Extra sampling parameters.
  Json native_fields = Json::object();  // Extra fields for SGLang's /generate route.
  std::optional<int> logprobs;
  std::string template_arguments;  // A JSON object of arguments for the chat template.
};

// Returns the names that --backend takes, including those of SGLang's and vLLM's clients.
std::vector<std::string> Backends();
// Returns the engine that a backend's name implies, or null.
const engines::Engine* EngineOfBackend(std::string_view backend);

// Builds generation requests in the format of one server's route.
class Client {
 public:
  // Throws InputError if the engine lacks the route.
  Client(const server::Server& server, ClientOptions options);

  const server::Server& server() const { return server_; }
  const ClientOptions& options() const { return options_; }
  Api api() const { return api_; }
  std::string_view route() const;
  // Returns the name that SGLang's client would give this engine and route.
  std::string BackendName() const;
  bool TakesTokenIds() const;
  bool TakesCacheSalt() const { return !server_.engine().server.generation.cache_salt_field.empty(); }
  // Returns the header with which each request asks for its timing, or an empty text if it sends none.
  std::string_view timing_header() const {
    return options_.stream ? server_.engine().server.timing.header : std::string_view();
  }

  net::Request RequestFor(const Prompt& prompt) const;
  // Throws EnvironmentError if the request failed. `what` names the request in the message.
  void RequireSuccess(const Record& record, std::string_view what) const;

 private:
  const server::Server& server_;
  ClientOptions options_;
  Api api_ = Api::kCompletions;
  Json extra_ = Json::object();
};

}  // namespace stepscope::load
