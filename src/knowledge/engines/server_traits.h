#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"

// How each engine's server looks from outside. Members bear the names of the keys of its server.toml.
namespace stepscope::engines {

// Where one of a server's settings can be read.
struct SettingSource {
  std::vector<std::string> keys;       // Fields of its info routes, at any depth.
  std::vector<std::string> flags;      // Of its launch line.
  std::vector<std::string> variables;  // Of its environment.
};

using SettingSources = std::map<std::string, SettingSource, std::less<>>;

// The routes that generate text.
enum class Api : std::uint8_t { kNative, kCompletions, kChat };
constexpr auto NamesOf(Api) {
  using enum Api;
  return std::to_array<Named<Api>>({{kNative, "native"}, {kCompletions, "completions"}, {kChat, "chat"}});
}

// A value of --backend that stands for this engine.
struct Backend {
  std::string name;
  std::optional<Api> api;  // Nothing: the engine's usual one.
};

struct Routes {
  std::vector<std::string> ready;  // The first that exists answers 200 once requests are served.
  std::vector<std::string> info;   // The first that exists describes the server.
  std::string info_marker;         // A field there that tells this engine from the others.
  std::string flush_cache;
  int info_port_offset = 0;  // Where the info routes are on a neighbouring port.
};

struct Generation {
  std::vector<Api> apis;           // The usual one first.
  std::vector<Api> token_id_apis;  // Those that take token ids as the prompt.
  std::vector<Backend> backends;   // The first for a route is its name in the results.
  bool native_needs_model = false;
  bool beam_search = false;  // A recommender: one chunk holds all beams, and it answers no questions.
  int default_context = 0;   // Tokens; 0 where it depends on the model.
  // Requests share the prefix cache only with those that have the same value in this field.
  std::string cache_salt_field;
};

struct ProfilerControl {
  bool exists = false;
  // From our name for each option of /start_profile to the engine's. It is sent no others.
  std::map<std::string, std::string> fields;  // A list where the names agree, and `renamed_fields`.
  std::vector<std::string> activities;
  // For an engine that is told at launch: the flag, and from our names to the keys of its JSON value.
  std::string launch_flag;
  std::map<std::string, std::string> launch_fields;
  std::string launch_constants;         // A JSON object.
  std::vector<std::string> must_unset;  // Variables under which the routes do not work.
  std::string admin_key_variable;       // Gives the server the admin key without which it refuses the routes.
  std::string missing_route_advice;
  std::string one_step_short_before;  // Older versions record one step fewer than they are asked for.
  bool may_be_missing = false;        // Some builds or launch lines give a server without the routes.
  bool stop_waits_for_files = false;
  bool always_needs_stop = false;    // Even after it has counted its steps.
  bool counts_empty_steps = false;   // It runs one after a lone request has ended.
  bool stop_leaves_pending = false;  // A capture that has not begun outlives a stop.
};

// How it is launched under nsys or rocprofv3.
struct ToolControl {
  bool opens_window = false;  // /start_profile, with the activity CUDA_PROFILER, starts the tool's recording.
  // For that, and for its step ranges.
  std::vector<std::string> flags;
  std::map<std::string, std::string> variables;
  std::string note;
};

// How its parser reads a launch line.
struct FlagSyntax {
  // "--a.b=1" sets a field of the JSON value of --a. The parser then ignores any JSON that --a itself was given.
  bool dotted_flags = false;
  // Each switch has an opposite that begins with "--no-", except for `plain_switches`.
  bool negated_switches = false;
  std::vector<std::string> plain_switches;
  // It replaces the two words "--config FILE" by the file's keys, as flags that come before all others.
  bool expands_config = false;
};

struct ServerTraits {
  std::vector<std::string> commands;  // Runs of words that launch it; the first may have a folder before it.
  std::vector<std::string> images;    // Container images whose entry point is the server.
  int default_port = 0;
  int newer_default_port = 0;   // Where later versions listen instead.
  std::string owned_by;         // In /v1/models.
  bool takes_key_list = false;  // Its --api-key is several keys with commas between.
  FlagSyntax syntax;
  SettingSources settings;
  Routes routes;
  Generation generation;
  ProfilerControl profiler;
  std::map<std::string, ToolControl> tools;  // By the tool's name.
};

}  // namespace stepscope::engines
