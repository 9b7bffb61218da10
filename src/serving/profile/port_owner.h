#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/core/error.h"
#include "base/net/url.h"

namespace stepscope::profile {

// The port of a server that we launched is held by another program, so what was measured there is void.
class StrangerOnPort : public EnvironmentError {
 public:
  using EnvironmentError::EnvironmentError;
};

// Tells a server that we launched from another program on its port, by /proc alone.
//
// Each socket that takes the address's connections must be held by one of the command's processes. Behind a launcher
// such as docker, srun or ssh (resources/launchers.toml) that cannot be required, so there the socket must only stay
// the same from one check to the next. Nothing can be told of a server on another machine.
class PortOwner {
 public:
  explicit PortOwner(const std::vector<std::string>& command, std::string root = {});

  // `processes` are those that the command has now. Throws StrangerOnPort.
  void Check(const net::Url& address, const std::set<int>& processes);

 private:
  bool RunsIndirectLauncher(const std::set<int>& processes) const;

  const std::string root_;
  bool indirect_;
  std::set<std::string> sockets_;  // At the last check that found any.
};

}  // namespace stepscope::profile
