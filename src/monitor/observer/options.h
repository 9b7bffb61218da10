#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/units.h"
#include "monitor/snapshot/snapshot.h"

namespace stepscope::observer {

inline constexpr int kDefaultPort = 18259;

// The flags of `stepscope run`.
struct RunOptions {
  std::string listen_host = "127.0.0.1";
  int listen_port = kDefaultPort;
  int metrics_port = 0;  // The default of 0 means the engine's port.
  std::string metrics_path;
  std::optional<snapshot::GraphTrace> cuda_graph_trace;
  bool allow_profile = false;
  bool rocm_kernel_trace = false;
  bool no_inject = false;
  std::string interval = "1s";
  std::optional<std::string> linger;  // An empty string means until a signal arrives.
  std::string state_file;             // By default a new file is made in the runtime folder.
  std::string otlp_endpoint;
  std::string otlp_interval = "5s";
  std::vector<std::string> catalogs;
  std::string stall_after = "10s";
  std::string history_dir;  // By default the history is in the user's state folder.
  bool no_history = false;
  bool capture_on_incident = false;

  // Tracing whole graphs would hide their kernels from a later capture.
  snapshot::GraphTrace graph_trace() const {
    return cuda_graph_trace.value_or(allow_profile ? snapshot::GraphTrace::kNode : snapshot::GraphTrace::kGraph);
  }
};

// Returns "STEPSCOPE_<suffix>", or "GRAPHSIGNAL_<suffix>" if only that variable is set.
std::string VariableName(std::string_view suffix);
// Returns that variable's value, or "" if it is not set.
std::string Variable(std::string_view suffix);

}  // namespace stepscope::observer
