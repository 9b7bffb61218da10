#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/core/warning.h"
#include "diagnosis/deployment/server.h"
#include "knowledge/engines/file_name.h"
#include "trace/runs/unprofiled.h"

// A run is a traced deployment. It has servers, each server has recordings, and each recording has a trace for each
// rank. The three are stored as flat lists that refer to each other by index.
namespace stepscope::runs {

inline constexpr const char* kServerArgumentsFile = "server_args.json";
inline constexpr const char* kManifestFile = "manifest.json";

// The median of the decode steps that a log has at one batch size and about one context.
struct LoggedStep {
  std::int64_t batch = 0;
  double context = 0;  // 0 if it is not known.
  Nanos step = 0;
};

struct Server : deployment::Server {
  std::vector<int> missing_ranks;
  // What `profile` measured without the profiler, keyed by Recording::load.
  std::map<std::string, std::vector<Unprofiled>> unprofiled;
  std::string settings_file = kServerArgumentsFile;  // The name of the file that the settings come from.
  // These come from the server's log, whose name is `log`. Its steps ran without the profiler.
  std::string log;
  std::vector<LoggedStep> logged_steps;
  double logged_tokens_per_step = 1;
};

// One profiler capture by all ranks of one server. Only traces of the same recording may be compared with each other.
struct Recording {
  std::string load;  // For example "concurrency 8". It is empty unless the server was recorded under several loads.
  std::optional<engines::Stage> stage;  // Set if only this stage was captured.
  std::set<int> ranks;
};

// Says where a trace belongs in its run.
struct Identity {
  std::string path;
  std::size_t server = 0;  // An index into RunFacts::servers.
  int rank = 0;            // Each server counts its own ranks.
  bool rank_known = false;
  engines::Coordinates coordinates;
  int recording = 0;  // An index into RunFacts::recordings.
  std::optional<int> world_size;
  std::string engine;  // The engine's id, or empty.
  std::string device;  // The device's name, or empty.
  bool partial = false;
  bool synthetic = false;
};

struct RunFacts {
  std::vector<Server> servers;
  std::vector<Recording> recordings;
  Warnings warnings;
  std::set<std::string> other_runs;  // The files of a folder's older runs, which were left out.

  // Returns the settings of all servers. If there are several, each key starts with its server's name and a dot.
  deployment::ServerSettings AllSettings() const;
  // Returns the ranks that any server lacks.
  std::vector<int> MissingRanks() const;
  // Returns "Server NAME: " to put before a message, or an empty string if there is only one server.
  std::string MessagePrefix(std::size_t server) const;
};

template <typename Result>
struct Run : RunFacts {
  // Sorted by rank, then by server, then by the time of recording.
  std::vector<std::pair<Identity, Result>> traces;
};

}  // namespace stepscope::runs
