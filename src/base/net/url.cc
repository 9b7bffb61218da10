#include "base/net/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::net {
namespace {

std::string UrlPart(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return {};
  std::string copy = text;
  curl_free(text);
  return copy;
}

bool AddressIsInUse(const addrinfo& address) {
  const int descriptor = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return false;
  // Servers set this option too, so the closing connections of an earlier run do not count.
  const int on = 1;
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const bool in_use = bind(descriptor, address.ai_addr, address.ai_addrlen) != 0 && errno == EADDRINUSE;
  close(descriptor);
  return in_use;
}

}  // namespace

std::string Url::Origin() const { return fmt::format("{}://{}:{}", scheme, host, port); }

bool Url::IsLoopback() const {
  if (host == "localhost" || host.ends_with(".localhost") || host == "[::1]" || host == "[::]") return true;
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) != 1) return false;
  return address.s_addr == 0 || ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
}

Url ParseUrl(std::string_view text) {
  const std::string whole = (Contains(text, "://") ? "" : "http://") + std::string(Trim(text));
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle(curl_url(), curl_url_cleanup);
  Url url;
  if (curl_url_set(handle.get(), CURLUPART_URL, whole.c_str(), 0) == CURLUE_OK) {
    url = {.scheme = Lower(UrlPart(handle.get(), CURLUPART_SCHEME)),
           .host = Lower(UrlPart(handle.get(), CURLUPART_HOST)),
           .port = ParseNumber<int>(UrlPart(handle.get(), CURLUPART_PORT, CURLU_DEFAULT_PORT)).value_or(0),
           .path = UrlPart(handle.get(), CURLUPART_PATH)};
  }
  if ((url.scheme != "http" && url.scheme != "https") || url.host.empty() || url.port == 0) {
    // The text before an @ may be a password, so it is not shown.
    const std::string_view shown = text.substr(text.rfind('@') + 1);
    throw InputError(fmt::format("\"{}\" is not an HTTP address. Write it like http://127.0.0.1:30000.", shown));
  }
  while (url.path.ends_with('/')) url.path.pop_back();
  return url;
}

std::string UrlOfListener(std::string_view host, int port) {
  if (host.empty() || host == "0.0.0.0") host = "127.0.0.1";
  if (host == "::" || host == "[::]") host = "::1";
  const bool needs_brackets = Contains(host, ":") && !host.starts_with('[');
  return needs_brackets ? fmt::format("http://[{}]:{}", host, port) : fmt::format("http://{}:{}", host, port);
}

bool PortIsTaken(const Url& url) {
  const std::string host = url.host.starts_with('[') ? url.host.substr(1, url.host.size() - 2) : url.host;
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* addresses = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(url.port).c_str(), &hints, &addresses) != 0) return false;
  bool taken = false;
  for (const addrinfo* address = addresses; address != nullptr; address = address->ai_next) {
    taken = taken || AddressIsInUse(*address);
  }
  freeaddrinfo(addresses);
  return taken;
}

}  // namespace stepscope::net
