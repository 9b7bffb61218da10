#pragma once

#include <string_view>

#include "base/core/json.h"
#include "diagnosis/deployment/server.h"
#include "diagnosis/logs/fact_reader.h"
#include "serving/server/launch_command.h"
#include "serving/server/server.h"

namespace stepscope::server {

// Finds the settings and limits of a server that we launched, for the rules about its limits. What the server logs wins
// over what it was asked for, because an engine may lower a limit to fit its memory.
class ServerDescriber {
 public:
  ServerDescriber() = default;
  // `info` is what the server's info routes report, if they were asked.
  explicit ServerDescriber(const LaunchCommand& command, const Json& info = {});
  // Describes a running server, whose launch command may not be known.
  explicit ServerDescriber(const Server& server);

  // Takes a line of the server's output, from which keys and request text have been removed.
  void AddLogLine(std::string_view text);

  // This rises whenever Describe() may have changed.
  int revision() const { return revision_; }
  deployment::Server Describe() const;

 private:
  const engines::Engine* engine_ = nullptr;
  deployment::ServerSettings settings_;  // From the command and the info routes.
  logs::FactReader log_;
  int revision_ = 0;
};

}  // namespace stepscope::server
