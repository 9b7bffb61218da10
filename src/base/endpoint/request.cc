#include "base/endpoint/request.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/sha256.h"
#include "base/core/text.h"

namespace stepscope::endpoint {
namespace {

bool NamesLoopback(std::string_view header) {
  const std::size_t end = header.starts_with('[') ? header.find(']') + 1 : std::min(header.find(':'), header.size());
  const std::string host = Lower(header.substr(0, end));
  if (header.find_first_not_of(":0123456789", end) != header.npos) return false;
  in_addr address{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

}  // namespace

Reply ErrorReply(int status, std::string_view message) { return {status, DumpJson({{"error", message}}, -1)}; }

Reply Respond(const Service& service, const Request& request) try {
  bool authorised = service.token.empty() || service.open_paths.contains(request.path);
  for (const auto& [name, value] : request.headers) {
    if (Lower(name) == "host" && service.loopback_only && !NamesLoopback(Trim(value)))
      return ErrorReply(403, "the Host header must name loopback, such as 127.0.0.1 or localhost");
    // Digests are compared, so that the time that this takes reveals nothing about the token.
    if (!authorised && Lower(name) == "authorization" && Lower(value).starts_with("bearer "))
      authorised = Sha256(Trim(value.substr(7))) == Sha256(service.token);
  }
  if (!authorised) return ErrorReply(401, "send the token as \"Authorization: Bearer TOKEN\"");
  if (request.method != "GET" && request.method != "HEAD") return ErrorReply(405, "only GET is served");
  return service.get(request);
} catch (const InputError& error) {
  return ErrorReply(400, error.what());
} catch (const std::exception& error) {
  return ErrorReply(500, error.what());
}

}  // namespace stepscope::endpoint
