#pragma once

#include <string>

namespace stepscope::endpoint {

struct Listener {
  int socket = -1;  // Non-blocking, and closed on exec.
  int port = 0;
};

// Whether every address of the name is this machine's loopback. Throws InputError if it has none.
bool IsLoopbackHost(const std::string& host);

// Port 0 takes any free one. Throws EnvironmentError where the port is busy or the address is not ours.
Listener Listen(const std::string& host, int port);

}  // namespace stepscope::endpoint
