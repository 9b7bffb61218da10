#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"

// The keys of an engine's server.toml, which say how to recognise, launch, query and profile its server. Keys that the
// file omits are taken from resources/unknown_engine/server.toml.
namespace stepscope::engines {

// An entry of the [settings] table, which says where the value of a setting such as `tp` or `port` can be found.
struct SettingSource {
  std::vector<std::string> keys;       // Fields in the responses of the info routes, at any depth.
  std::vector<std::string> flags;      // Flags of the launch command.
  std::vector<std::string> variables;  // Environment variables.
};

using SettingSources = std::map<std::string, SettingSource, std::less<>>;

// The routes that generate text.
enum class Api : std::uint8_t { kNative, kCompletions, kChat };
constexpr auto NamesOf(Api) {
  using enum Api;
  return std::to_array<Named<Api>>({{kNative, "native"}, {kCompletions, "completions"}, {kChat, "chat"}});
}

// A value of our --backend flag that selects this engine.
struct Backend {
  std::string name;
  std::optional<Api> api;  // If this is omitted, the engine's default API is used.
};

struct Routes {
  std::vector<std::string> ready;  // The first of these that exists returns 200 once the server takes requests.
  std::vector<std::string> info;   // The first of these that exists describes the server in JSON.
  std::string info_marker;         // A field of that JSON that only this engine has.
  std::string flush_cache;         // The route that empties the prefix cache.
  int info_port_offset = 0;        // This is added to the port if the info routes are on another one.
};

struct Generation {
  std::vector<Api> apis;            // The first is the default.
  std::vector<Api> token_id_apis;   // The APIs that accept token ids as the prompt.
  std::vector<Backend> backends;    // Results name an API by its first entry here.
  bool native_needs_model = false;  // A request to the native API must name the model.
  bool beam_search = false;         // It is a recommender: one chunk holds all beams, and it cannot answer questions.
  int default_context = 0;          // In tokens, or 0 if it depends on the model.
  // Requests share the prefix cache only if they have the same value in this field of the request.
  std::string cache_salt_field;
};

// The [timing] table, which says how to get the timing and the cached tokens of each request into its reply.
struct RequestTiming {
  std::vector<std::string> flags;                // Switches that we add where we launch the server to measure it.
  std::map<std::string, std::string> conflicts;  // Maps one of those to a flag that it cannot go with.
  std::string header;  // A request header that asks for the timing, which then follows the stream's [DONE].
};

// The [profiler] table, which describes the routes /start_profile and /stop_profile.
struct ProfilerControl {
  bool exists = false;  // This is not a key. It is set if the file has the table.
  // Maps our name for each option of /start_profile to the engine's, and no other options are sent. In the file,
  // `fields` lists the names that are the same, and `renamed_fields` maps the others.
  std::map<std::string, std::string> fields;
  std::vector<std::string> activities;  // The values that its `activities` option accepts.
  std::string launch_flag;              // A flag that configures the profiler at launch, with a JSON value.
  std::map<std::string, std::string> launch_fields;  // Maps our option names to the keys of that value.
  std::string launch_constants;                      // A JSON object whose members are always in that value.
  std::vector<std::string> must_unset;               // Environment variables that stop the routes from working.
  std::string admin_key_variable;     // The variable that sets the admin key, without which the routes refuse us.
  std::string missing_route_advice;   // What to tell the user if the routes do not exist.
  std::string one_step_short_before;  // Releases before this one record one step fewer than requested.
  bool may_be_missing = false;        // Some builds or launch commands give a server without the routes.
  bool stop_waits_for_files = false;  // /stop_profile returns only once the traces are written.
  bool always_needs_stop = false;     // It needs /stop_profile even after it has recorded the requested steps.
  bool counts_empty_steps = false;    // It counts the empty step that follows the end of a lone request.
  bool stop_leaves_pending = false;   // /stop_profile does not cancel a recording that has not begun.
};

// An entry of the [tools] table, which says how to launch the engine under nsys or rocprofv3.
struct ToolControl {
  bool opens_window = false;  // /start_profile, with the activity CUDA_PROFILER, starts the tool's recording.
  // We add these to the launch command, to enable that route and the ranges that mark steps.
  std::vector<std::string> flags;
  std::map<std::string, std::string> variables;
  std::string note;  // A caveat that is shown to the user.
};

// The [syntax] table, which says how the engine parses its launch command.
struct FlagSyntax {
  // "--a.b=1" sets a field of the JSON value of --a. The parser then ignores any JSON that was given to --a itself.
  bool dotted_flags = false;
  // Each switch has an opposite that begins with "--no-", except for `plain_switches`.
  bool negated_switches = false;
  std::vector<std::string> plain_switches;
  // The parser replaces "--config FILE" with the file's keys, as flags that come before all others.
  bool expands_config = false;
};

struct ServerTraits {
  std::vector<std::string> commands;  // Sequences of words that launch it. The first word may have a folder before it.
  std::vector<std::string> images;    // Container images whose entry point is the server.
  int default_port = 0;
  int newer_default_port = 0;   // The default port of later releases, if it has changed.
  std::string owned_by;         // The value of `owned_by` in /v1/models.
  bool takes_key_list = false;  // Its --api-key takes several keys, separated by commas.
  FlagSyntax syntax;
  SettingSources settings;
  Routes routes;
  Generation generation;
  RequestTiming timing;
  ProfilerControl profiler;
  std::map<std::string, ToolControl> tools;  // By the tool's name.
};

}  // namespace stepscope::engines
