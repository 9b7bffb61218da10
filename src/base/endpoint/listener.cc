#include "base/endpoint/listener.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "base/core/error.h"

namespace stepscope::endpoint {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses Resolve(std::string host, int port) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host == "localhost") host = "127.0.0.1";  // It may resolve to ::1 first, where most clients do not look.
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found)) {
    throw InputError(fmt::format("cannot listen on \"{}\": {}. Give --listen-host an address of this machine.", host,
                                 gai_strerror(error)));
  }
  return {found, freeaddrinfo};
}

}  // namespace

bool IsLoopbackHost(const std::string& host) {
  const Addresses addresses = Resolve(host, 0);
  for (const addrinfo* at = addresses.get(); at; at = at->ai_next) {
    const bool loopback =
        at->ai_family == AF_INET
            ? ntohl(reinterpret_cast<sockaddr_in*>(at->ai_addr)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
            : IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<sockaddr_in6*>(at->ai_addr)->sin6_addr);
    if (!loopback) return false;
  }
  return true;
}

Listener Listen(const std::string& host, int port) {
  const Addresses address = Resolve(host, port);
  const int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const int yes = 1;
  // SO_REUSEADDR lets a restart bind while the last run's connections are still closing. Unlike SO_REUSEPORT, it does
  // not allow two live listeners.
  if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      bind(descriptor, address->ai_addr, address->ai_addrlen) != 0 || listen(descriptor, 128) != 0) {
    const int cause = errno;
    if (descriptor >= 0) close(descriptor);
    throw EnvironmentError(fmt::format("cannot listen on {}:{}: {}. The engine was not started. Choose another {}.",
                                       host, port, strerror(cause),
                                       cause == EADDRNOTAVAIL ? "--listen-host" : "--listen-port"));
  }
  sockaddr_in6 bound{};  // Both families keep the port in the same place.
  socklen_t size = sizeof bound;
  getsockname(descriptor, reinterpret_cast<sockaddr*>(&bound), &size);
  return {descriptor, ntohs(bound.sin6_port)};
}

}  // namespace stepscope::endpoint
