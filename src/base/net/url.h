#pragma once

#include <string>
#include <string_view>

namespace stepscope::net {

struct Url {
  std::string scheme;  // "http" or "https".
  std::string host;    // Lower case; an IPv6 address keeps its brackets.
  int port = 0;        // The scheme's own where the text gave none.
  std::string path;    // Without a final slash, so it may be empty.

  // "http://host:port"
  std::string Origin() const;
  bool IsLoopback() const;
};

// "host:port" means HTTP. Throws InputError.
Url ParseUrl(std::string_view text);

// Where a client reaches a server that was told to listen on `host`: a wildcard or no host means loopback.
std::string UrlOfListener(std::string_view host, int port);

// Whether the URL names this machine and something there already holds its port. Nothing is contacted.
bool PortIsTaken(const Url& url);

}  // namespace stepscope::net
