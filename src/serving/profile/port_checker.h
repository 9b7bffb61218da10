#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/core/error.h"
#include "base/net/url.h"

namespace stepscope::profile {

// Another program holds the port of a server that we launched, so anything measured on that port is invalid.
class PortConflictError : public EnvironmentError {
 public:
  using EnvironmentError::EnvironmentError;
};

// Checks, using only /proc, that a server that we launched is the program that answers on its port.
//
// Each socket that accepts the address's connections must be held by one of the command's processes. A launcher such as
// docker, srun or ssh (resources/launchers.toml) starts the server outside those processes, so behind one the socket
// only has to stay the same from one check to the next. A server on another machine cannot be checked.
class PortChecker {
 public:
  explicit PortChecker(const std::vector<std::string>& command, std::string root = {});

  // `processes` are those that the command has now. Throws PortConflictError.
  void Check(const net::Url& address, const std::set<int>& processes);

 private:
  bool RunsIndirectLauncher(const std::set<int>& processes) const;

  const std::string root_;
  bool indirect_;
  std::set<std::string> sockets_;  // The sockets at the last check that found any.
};

}  // namespace stepscope::profile
