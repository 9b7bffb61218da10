#include "load/client.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "process/clock.h"

namespace stepscope::load {
namespace {

struct Backend {
  std::string_view name;
  std::string_view engine;
  std::optional<Api> api;  // Nothing: the engine's usual one.
};

// The first that fits an engine and a route is their name in the results.
constexpr Backend kBackends[] = {
    {"sglang", "sglang", Api::kNative},
    {"sglang-native", "sglang", Api::kNative},
    {"sglang-oai", "sglang", Api::kCompletions},
    {"sglang-oai-chat", "sglang", Api::kChat},
    {"vllm", "vllm", Api::kCompletions},
    {"vllm-chat", "vllm", Api::kChat},
    {"native", "", Api::kNative},
    {"completions", "", Api::kCompletions},
    {"chat", "", Api::kChat},
    {"openai", "", Api::kCompletions},
    {"openai-chat", "", Api::kChat},
    {"trtllm", "trtllm"},
    {"tokenspeed", "tokenspeed"},
    {"flashrec", "flashrec"},
    {"llama", "llama"},
};

// In the order of Api.
constexpr std::string_view kApiNames[] = {"native", "completions", "chat"};
constexpr std::string_view kApiRoutes[] = {"/generate", "/v1/completions", "/v1/chat/completions"};

bool ListsApi(const std::vector<std::string>& names, Api api) {
  return std::find(names.begin(), names.end(), kApiNames[static_cast<int>(api)]) != names.end();
}

Api ChooseApi(const engines::Engine& engine, std::string_view name) {
  for (const Backend& backend : kBackends) {
    if (backend.name != name || !backend.api) continue;
    if (engine.id.empty() || ListsApi(engine.generation.apis, *backend.api)) return *backend.api;
    throw InputError(fmt::format("{} has no {} route, which --backend {} uses. Leave the flag out, or choose from: {}.",
                                 engine.name, kApiRoutes[static_cast<int>(*backend.api)], name,
                                 Join(engine.generation.apis, ", ")));
  }
  const auto* usual = std::find(std::begin(kApiNames), std::end(kApiNames), engine.generation.apis.front());
  return static_cast<Api>(usual - std::begin(kApiNames));
}

Json MessagesOf(const Prompt& prompt) {
  if (prompt.messages.empty()) return Json::array({{{"role", "user"}, {"content", prompt.text}}});
  return JsonArray(prompt.messages, [](const auto& turn) {
    return Json{{"role", turn.first}, {"content", turn.second}};
  });
}

}  // namespace

std::vector<std::string> Backends() {
  std::vector<std::string> names;
  for (const Backend& backend : kBackends) names.emplace_back(backend.name);
  return names;
}

const engines::Engine* EngineOfBackend(std::string_view name) {
  for (const Backend& backend : kBackends) {
    if (backend.name == name) return engines::FindEngine(backend.engine);
  }
  return nullptr;
}

Client::Client(const engines::Server& server, ClientOptions options)
    : server_(server), options_(std::move(options)), api_(ChooseApi(server.engine(), options_.backend)) {
  if (options_.beam_width == 0) options_.beam_width = server.Number("beam_width");
  if (!options_.extra_body.empty()) extra_ = Json::parse(options_.extra_body, nullptr, false);
  if (!extra_.is_object())
    throw InputError(R"(--extra-request-body is not a JSON object. Write it like '{"top_k": 1}'.)");
}

std::string_view Client::route() const { return kApiRoutes[static_cast<int>(api_)]; }

std::string Client::BackendName() const {
  if (!options_.backend.empty()) return options_.backend;
  const auto fits = [&](const Backend& backend) {
    return backend.api == api_ && (backend.engine.empty() || backend.engine == server_.engine().id);
  };
  return std::string(std::find_if(std::begin(kBackends), std::end(kBackends), fits)->name);
}

bool Client::TakesTokenIds() const {
  return api_ == Api::kNative || ListsApi(server_.engine().generation.token_id_apis, api_);
}

net::Request Client::RequestFor(const Prompt& prompt) const {
  const engines::Generation& generation = server_.engine().generation;
  Json sampling = {{api_ == Api::kNative ? "max_new_tokens" : "max_tokens", prompt.max_tokens},
                   {"temperature", options_.temperature}};
  if (options_.top_p) sampling["top_p"] = *options_.top_p;
  if (options_.ignore_eos && !generation.beam_search) sampling["ignore_eos"] = true;
  if (!options_.stop.empty()) sampling["stop"] = options_.stop;
  if (options_.beam_width > 0) sampling["n"] = options_.beam_width;

  Json body = {{"stream", options_.stream}};
  if (!server_.model().empty() && (api_ != Api::kNative || generation.native_needs_model))
    body["model"] = server_.model();
  if (api_ == Api::kNative) {
    body["sampling_params"] = std::move(sampling);
  } else {
    body.update(sampling);
    if (options_.stream) body["stream_options"] = {{"include_usage", true}};
  }
  if (api_ == Api::kChat) {
    body["messages"] = MessagesOf(prompt);
  } else if (prompt.token_ids.empty()) {
    body[api_ == Api::kNative ? "text" : "prompt"] = prompt.text;
  } else {
    body[api_ == Api::kNative ? "input_ids" : "prompt"] = prompt.token_ids;
  }
  body.merge_patch(extra_);

  net::Request request = server_.RequestTo(route());
  request.method = "POST";
  request.body = DumpJson(body, -1);
  request.timeout = process::FromSeconds(options_.timeout_s);
  return request;
}

void Client::RequireSuccess(const Record& record, std::string_view what) const {
  if (record.ok()) return;
  server_.Check();
  server_.RejectIfUnauthorised(record.status, route());
  const char* remedy =
      record.status == 404 ? "Check --model, or choose another route with --backend." : "See the server's log.";
  throw EnvironmentError(fmt::format("{} to {}{} failed: {}. {}", what, server_.url(), route(), record.error, remedy));
}

}  // namespace stepscope::load
