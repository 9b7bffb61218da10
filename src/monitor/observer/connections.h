#pragma once

#include <vector>

#include "base/core/units.h"

namespace stepscope::observer {

// A client's open TCP connection, as the server's end of it shows.
struct Connection {
  bool unanswered = false;  // The client was the last to send.
  Nanos quiet_for = 0;      // Since either side sent anything.
};

// The connections to a port of this machine, without those of our own process. The kernel is asked for its statistics,
// as `ss` does; nothing is contacted and no traffic is read. Empty where the kernel does not tell.
std::vector<Connection> ReadConnections(int port);

}  // namespace stepscope::observer
