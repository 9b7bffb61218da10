#include "base/endpoint/request.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/json.h"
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

// Takes as long wherever the first difference lies.
bool SameSecret(std::string_view given, std::string_view secret) {
  unsigned difference = given.size() != secret.size();
  for (std::size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

Request ParseTarget(std::string_view target) {
  const std::size_t mark = std::min(target.find('?'), target.size());
  Request request{std::string(target.substr(0, mark))};
  for (const std::string_view pair : Split(target.substr(std::min(mark + 1, target.size())), '&')) {
    const std::size_t equals = std::min(pair.find('='), pair.size());
    if (equals > 0) request.query[std::string(pair.substr(0, equals))] = pair.substr(std::min(equals + 1, pair.size()));
  }
  return request;
}

Reply Answer(const Service& service, std::string_view head) {
  const std::vector<std::string_view> lines = Split(head, '\n');
  const std::vector<std::string_view> words = Split(lines.empty() ? "" : Trim(lines[0]), ' ');
  if (words.size() != 3 || !words[2].starts_with("HTTP/1.")) return ErrorReply(400, "this is not an HTTP/1 request");
  const Request request = ParseTarget(words[1]);

  bool authorised = service.token.empty() || service.open_paths.contains(request.path);
  for (std::size_t i = 1; i < lines.size(); ++i) {
    const std::size_t colon = lines[i].find(':');
    if (colon == std::string_view::npos) continue;
    const std::string name = Lower(lines[i].substr(0, colon));
    const std::string_view value = Trim(lines[i].substr(colon + 1));
    if (name == "host" && service.loopback_only && !NamesLoopback(value)) {
      return ErrorReply(403, "the Host header must name loopback, such as 127.0.0.1 or localhost");
    }
    if (!authorised && name == "authorization" && Lower(value.substr(0, 7)) == "bearer ") {
      authorised = SameSecret(Trim(value.substr(7)), service.token);
    }
  }
  if (!authorised) return ErrorReply(401, "send the token as \"Authorization: Bearer TOKEN\"");
  if (words[0] != "GET" && words[0] != "HEAD") return ErrorReply(405, "only GET is served");
  try {
    return service.get(request);
  } catch (const InputError& error) {
    return ErrorReply(400, error.what());
  } catch (const std::exception& error) {
    return ErrorReply(500, error.what());
  }
}

}  // namespace

Reply ErrorReply(int status, std::string_view message) { return {status, DumpJson({{"error", message}}, -1)}; }

std::string Serialise(const Reply& reply, bool with_body) {
  const char* extra = reply.status == 401   ? "WWW-Authenticate: Bearer\r\n"
                      : reply.status == 405 ? "Allow: GET, HEAD\r\n"
                                            : "";
  std::string bytes = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}Cache-Control: no-store\r\n"
      "X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
      reply.status, reply.status == 200 ? "OK" : "Error", reply.content_type, reply.body.size(), extra);
  if (with_body) bytes += reply.body;
  return bytes;
}

std::string Respond(const Service& service, std::string_view head) {
  return Serialise(Answer(service, head), !head.starts_with("HEAD "));
}

}  // namespace stepscope::endpoint
