#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

// How each engine's server looks from outside. The facts are in resources/engines/<id>/server.toml.
namespace stepscope::engines {

// Where one of a server's settings can be read.
struct SettingSource {
  std::vector<std::string> keys;       // Fields of its info routes, at any depth.
  std::vector<std::string> flags;      // Of its launch line.
  std::vector<std::string> variables;  // Of its environment.
};

struct Routes {
  std::vector<std::string> ready;  // The first that exists answers 200 once requests are served.
  std::vector<std::string> info;   // The first that exists describes the server.
  std::string info_marker;         // A field there that tells this engine from the others.
  std::string flush_cache;
  int info_port_offset = 0;  // Where the info routes are on a neighbouring port.
};

struct Generation {
  std::vector<std::string> apis;           // Of "native", "completions", "chat"; the usual one first.
  std::vector<std::string> token_id_apis;  // Those that take token ids as the prompt.
  bool native_needs_model = false;
  bool beam_search = false;  // A recommender: one chunk holds all beams, and it answers no questions.
  int default_context = 0;   // Tokens; 0 where it depends on the model.
};

struct ProfilerControl {
  bool exists = false;
  // From our name for each option of /start_profile to the engine's. It is sent no others.
  std::map<std::string, std::string> fields;
  std::vector<std::string> activities;
  // For an engine that is told at launch: the flag, and from our names to the keys of its JSON value.
  std::string launch_flag;
  std::map<std::string, std::string> launch_fields;
  std::string launch_constants;         // A JSON object.
  std::vector<std::string> must_unset;  // Variables under which the routes do not work.
  std::string admin_key_variable;       // Gives the server the admin key without which it refuses the routes.
  std::string missing_route_advice;
  std::string one_step_short_before;  // Older versions record one step fewer than they are asked for.
  bool stop_waits_for_files = false;
  bool always_needs_stop = false;                    // Even after it has counted its steps.
  bool counts_empty_steps = false;                   // It runs one after a lone request has ended.
  bool stop_leaves_pending = false;                  // A capture that has not begun outlives a stop.
  std::string other_files;                           // Pattern of the trace files that are no rank's.
  std::map<std::string, std::string> rank_patterns;  // "rank", "tp", "pp", "dp": a pattern that captures the number.
};

struct Engine {
  std::string id;
  std::string name;
  std::vector<std::string> commands;  // Runs of words that launch it; the first may have a folder before it.
  std::vector<std::string> images;    // Container images whose entry point is the server.
  int default_port = 0;
  std::string owned_by;         // In /v1/models.
  bool takes_key_list = false;  // Its --api-key is several keys with commas between.
  std::string prefix_cache_advice;
  std::string graphs_advice;
  std::map<std::string, SettingSource, std::less<>> settings;
  Routes routes;
  Generation generation;
  ProfilerControl profiler;
};

const std::vector<Engine>& AllEngines();
// Null where there is none.
const Engine* FindEngine(std::string_view id);
// Stands in for a server that speaks OpenAI's API and is none of the known engines. Its id is empty.
const Engine& UnknownEngine();

}  // namespace stepscope::engines
