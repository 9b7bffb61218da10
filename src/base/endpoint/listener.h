#pragma once

#include <string>

namespace stepscope::endpoint {

struct Listener {
  int socket = -1;  // It is non-blocking, and is closed on exec.
  int port = 0;
};

// Returns whether every address of the host is loopback. Throws InputError if the host has no address.
bool IsLoopbackHost(const std::string& host);

// Port 0 picks any free port. Throws EnvironmentError if the port is in use or the address is not this machine's.
Listener Listen(const std::string& host, int port);

}  // namespace stepscope::endpoint
