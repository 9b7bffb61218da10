#include "serving/load/client.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/os/clock.h"

namespace stepscope::load {
namespace {

// These backends name a route but no engine. Results use the first name of each route.
const engines::Backend kRouteBackends[] = {{"native", Api::kNative},     {"completions", Api::kCompletions},
                                           {"chat", Api::kChat},         {"openai", Api::kCompletions},
                                           {"openai-chat", Api::kChat},  {"lmdeploy", Api::kCompletions},
                                           {"lmdeploy-chat", Api::kChat}};

struct NamedBackend {
  engines::Backend backend;
  const engines::Engine* engine = nullptr;
};

std::vector<NamedBackend> AllBackends() {
  std::vector<NamedBackend> all;
  for (const engines::Engine& engine : engines::AllEngines()) {
    const std::vector<engines::Backend>& backends = engine.server.generation.backends;
    for (const engines::Backend& backend : backends) all.push_back({backend, &engine});
    if (backends.empty()) all.push_back({{engine.id}, &engine});
  }
  for (const engines::Backend& backend : kRouteBackends) all.push_back({backend});
  return all;
}

std::string_view RouteOf(Api api) {
  if (api == Api::kNative) return "/generate";
  return api == Api::kCompletions ? "/v1/completions" : "/v1/chat/completions";
}

bool ListsApi(const std::vector<Api>& apis, Api api) { return std::ranges::count(apis, api) > 0; }

Api ChooseApi(const engines::Engine& engine, const ClientOptions& options) {
  const std::vector<Api>& apis = engine.server.generation.apis;
  const std::string_view path = std::string_view(options.route).substr(0, options.route.find('?'));
  if (path.ends_with("/chat/completions")) return Api::kChat;
  if (path.ends_with("/completions")) return Api::kCompletions;
  if (path.ends_with("/generate")) return Api::kNative;
  const std::string name = options.must_chat ? "chat" : options.backend;
  for (const auto& [backend, owner] : AllBackends()) {
    if (backend.name != name || !backend.api) continue;
    if (engine.id.empty() || ListsApi(apis, *backend.api)) return *backend.api;
    std::vector<std::string> names;
    names.reserve(apis.size());
    for (const Api api : apis) names.emplace_back(EnumName(api));
    throw InputError(fmt::format("{} has no {} route, which --backend {} uses. Leave the flag out, or choose from: {}.",
                                 engine.name, RouteOf(*backend.api), name, Join(names, ", ")));
  }
  return options.prefers_chat && ListsApi(apis, Api::kChat) ? Api::kChat : apis.front();
}

Json ObjectOf(const std::string& text, const char* flag) {
  Json object = text.empty() ? Json::object() : ParseJson(text);
  if (!object.is_object())
    throw InputError(fmt::format(R"({} is not a JSON object. Write it like '{{"top_k": 1}}'.)", flag));
  return object;
}

void AskForLogprobs(Api api, int count, Json& body) {
  if (api == Api::kNative) body["top_logprobs_num"] = count;
  if (api == Api::kCompletions && count > 0) body["logprobs"] = count;
  if (api == Api::kChat && count > 0) body.update({{"logprobs", true}, {"top_logprobs", count}});
}

}  // namespace

std::vector<std::string> Backends() {
  std::vector<std::string> names;
  for (const auto& [backend, engine] : AllBackends()) names.emplace_back(backend.name);
  return names;
}

const engines::Engine* EngineOfBackend(std::string_view name) {
  for (const auto& [backend, engine] : AllBackends()) {
    if (backend.name == name) return engine;
  }
  return nullptr;
}

Client::Client(const server::Server& server, ClientOptions options)
    : server_(server), options_(std::move(options)), api_(ChooseApi(server.engine(), options_)) {
  if (options_.beam_width == 0) options_.beam_width = server.Number("beam_width");
  if (!options_.route.empty() && !options_.route.starts_with('/'))
    throw InputError(
        fmt::format("--endpoint {} is not a path. Give a path such as /v1/completions, and the server with --url.",
                    options_.route));
  if (api_ == Api::kNative) extra_ = options_.native_fields;
  if (options_.logprobs) AskForLogprobs(api_, *options_.logprobs, extra_);
  const Json arguments = ObjectOf(options_.template_arguments, "--chat-template-kwargs");
  if (api_ == Api::kChat && !arguments.empty()) extra_["chat_template_kwargs"] = arguments;
  extra_.update(ObjectOf(options_.extra_body, "--extra-request-body"));
}

std::string_view Client::route() const { return options_.route.empty() ? RouteOf(api_) : options_.route; }

std::string Client::BackendName() const {
  if (!options_.backend.empty() && !options_.must_chat) return options_.backend;
  const std::vector<NamedBackend> all = AllBackends();
  const auto fits = [&](const NamedBackend& named) {
    return named.backend.api == api_ && (named.engine == nullptr || named.engine == &server_.engine());
  };
  return std::ranges::find_if(all, fits)->backend.name;
}

bool Client::TakesTokenIds() const {
  return api_ == Api::kNative || ListsApi(server_.engine().server.generation.token_id_apis, api_);
}

net::Request Client::RequestFor(const Prompt& prompt) const {
  const engines::Generation& generation = server_.engine().server.generation;
  Json sampling = {{api_ == Api::kNative ? "max_new_tokens" : "max_tokens", prompt.max_tokens}};
  if (options_.temperature) sampling["temperature"] = *options_.temperature;
  sampling.update(options_.sampling);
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
    body["messages"] = prompt.messages.is_null() ? OneMessage("user", prompt.text) : prompt.messages;
  } else if (prompt.token_ids.empty()) {
    body[api_ == Api::kNative ? "text" : "prompt"] = prompt.text;
  } else {
    body[api_ == Api::kNative ? "input_ids" : "prompt"] = prompt.token_ids;
  }
  if (!prompt.adapter.empty()) {
    if (api_ != Api::kNative) body["model"] = prompt.adapter;
    if (api_ == Api::kNative || ListsApi(generation.apis, Api::kNative)) body["lora_path"] = prompt.adapter;
  }
  if (prompt.fields.is_object()) (api_ == Api::kNative ? body["sampling_params"] : body).update(prompt.fields);
  // A recorded request's own salt is kept as a prefix, so that its tenants stay separate.
  if (!prompt.cache_salt.empty() && TakesCacheSalt())
    body[generation.cache_salt_field] = TextAt(prompt.fields, generation.cache_salt_field.c_str()) + prompt.cache_salt;
  body.merge_patch(extra_);

  net::Request request = server_.RequestTo(route());
  request.method = "POST";
  request.headers.insert(request.headers.end(), prompt.headers.begin(), prompt.headers.end());
  if (!timing_header().empty()) request.headers.emplace_back(timing_header());
  request.body = DumpJson(body, -1);
  request.timeout = os::FromSeconds(options_.timeout_s);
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
