#include "engines/engine.h"

#include <toml++/toml.h>

#include "base/resources.h"
#include "base/text.h"

namespace stepscope::engines {
namespace {

using TomlNode = toml::node_view<const toml::node>;

std::string TextOf(TomlNode node) { return node.value_or(std::string()); }

std::vector<std::string> ListOf(TomlNode node) {
  std::vector<std::string> list;
  if (const toml::array* array = node.as_array()) {
    for (const toml::node& item : *array) list.push_back(TextOf(TomlNode(item)));
  }
  return list;
}

std::map<std::string, std::string> MapOf(TomlNode node) {
  std::map<std::string, std::string> map;
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, value] : *table) map.emplace(key.str(), TextOf(TomlNode(value)));
  }
  return map;
}

ProfilerControl ReadProfilerControl(TomlNode node) {
  ProfilerControl control{.exists = node.is_table(),
                          .fields = MapOf(node["renamed_fields"]),
                          .activities = ListOf(node["activities"]),
                          .launch_flag = TextOf(node["launch_flag"]),
                          .launch_fields = MapOf(node["launch_fields"]),
                          .launch_constants = TextOf(node["launch_constants"]),
                          .must_unset = ListOf(node["must_unset"]),
                          .admin_key_variable = TextOf(node["admin_key_variable"]),
                          .missing_route_advice = TextOf(node["missing_route_advice"]),
                          .one_step_short_before = TextOf(node["one_step_short_before"]),
                          .stop_waits_for_files = node["stop_waits_for_files"].value_or(false),
                          .always_needs_stop = node["always_needs_stop"].value_or(false),
                          .counts_empty_steps = node["counts_empty_steps"].value_or(false),
                          .stop_leaves_pending = node["stop_leaves_pending"].value_or(false),
                          .other_files = TextOf(node["other_files"]),
                          .rank_patterns = MapOf(node["rank_patterns"])};
  for (const std::string& field : ListOf(node["fields"])) control.fields.emplace(field, field);
  return control;
}

Engine ReadEngine(const Resource& resource) {
  const toml::table file = toml::parse(resource.content, resource.path);
  Engine engine{.id = std::string(Split(resource.path, '/')[1]),
                .name = TextOf(file["name"]),
                .commands = ListOf(file["commands"]),
                .images = ListOf(file["images"]),
                .default_port = file["default_port"].value_or(0),
                .owned_by = TextOf(file["owned_by"]),
                .takes_key_list = file["takes_key_list"].value_or(false),
                .prefix_cache_advice = TextOf(file["prefix_cache_advice"]),
                .graphs_advice = TextOf(file["graphs_advice"]),
                .routes = {.ready = ListOf(file["routes"]["ready"]),
                           .info = ListOf(file["routes"]["info"]),
                           .info_marker = TextOf(file["routes"]["info_marker"]),
                           .flush_cache = TextOf(file["routes"]["flush_cache"]),
                           .info_port_offset = file["routes"]["info_port_offset"].value_or(0)},
                .generation = {.apis = ListOf(file["generation"]["apis"]),
                               .token_id_apis = ListOf(file["generation"]["token_id_apis"]),
                               .native_needs_model = file["generation"]["native_needs_model"].value_or(false),
                               .beam_search = file["generation"]["beam_search"].value_or(false),
                               .default_context = file["generation"]["default_context"].value_or(0)},
                .profiler = ReadProfilerControl(file["profiler"])};
  engine.settings = UnknownEngine().settings;
  for (const auto& [name, value] : *file["settings"].as_table()) {
    const TomlNode source(value);
    engine.settings[std::string(name.str())] = {ListOf(source["keys"]), ListOf(source["flags"]),
                                                ListOf(source["variables"])};
  }
  return engine;
}

}  // namespace

const std::vector<Engine>& AllEngines() {
  static const std::vector<Engine> all = [] {
    std::vector<Engine> engines;
    for (const Resource& resource : FindResources("engines/", "/server.toml")) engines.push_back(ReadEngine(resource));
    return engines;
  }();
  return all;
}

const Engine* FindEngine(std::string_view id) {
  for (const Engine& engine : AllEngines()) {
    if (engine.id == id) return &engine;
  }
  return nullptr;
}

const Engine& UnknownEngine() {
  static const Engine engine{.name = "the server",
                             .settings = {{"host", {.flags = {"--host"}}},
                                          {"port", {.flags = {"--port"}}},
                                          {"api_key", {.flags = {"--api-key"}}},
                                          {"context", {.keys = {"max_model_len"}}},
                                          {"version", {.keys = {"version"}}}},
                             .routes = {.ready = {"/readiness", "/health"}},
                             .generation = {.apis = {"completions", "chat"}}};
  return engine;
}

}  // namespace stepscope::engines
