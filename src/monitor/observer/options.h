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
  int metrics_port = 0;  // 0: the engine's.
  std::string metrics_path;
  std::optional<snapshot::GraphTrace> cuda_graph_trace;
  bool allow_profile = false;
  bool rocm_kernel_trace = false;
  bool no_inject = false;
  std::string interval = "1s";
  std::optional<std::string> linger;  // Empty: until a signal.
  std::string state_file;             // Empty: a new file in the runtime folder.
  std::string otlp_endpoint;
  std::string otlp_interval = "5s";
  std::vector<std::string> catalogs;
  std::string stall_after = "10s";
  std::string history_dir;  // Empty: the usual one.
  bool no_history = false;
  bool capture_on_incident = false;

  // Tracing whole graphs would hide their kernels from a later capture.
  snapshot::GraphTrace graph_trace() const {
    return cuda_graph_trace.value_or(allow_profile ? snapshot::GraphTrace::kNode : snapshot::GraphTrace::kGraph);
  }
};

// STEPSCOPE_<suffix>, unless only Graphsignal's variable of that name is set.
std::string VariableName(std::string_view suffix);
// Its value; empty where it is not set.
std::string Variable(std::string_view suffix);

}  // namespace stepscope::observer
