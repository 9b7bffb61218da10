#pragma once

#include <string>
#include <string_view>

namespace stepscope::net {

struct Url {
  std::string scheme;  // "http" or "https".
  std::string host;    // Lower case; an IPv6 address keeps its brackets.
  int port = 0;        // If the text has no port, this is the scheme's default.
  std::string path;    // Without a final slash, so it may be empty.

  // Returns "scheme://host:port".
  std::string Origin() const;
  bool IsLoopback() const;
};

// A text without a scheme, such as "host:port", means HTTP. Throws InputError.
Url ParseUrl(std::string_view text);

// Returns the URL of a server that listens on `host`. A wildcard or an empty host becomes loopback.
std::string UrlOfListener(std::string_view host, int port);

// Returns whether the URL names this machine and its port is already in use. It makes no connection.
bool PortIsTaken(const Url& url);

}  // namespace stepscope::net
