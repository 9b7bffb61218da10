#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace stepscope::endpoint {

struct Request {
  std::string path;
  std::map<std::string, std::string> query;
};

struct Reply {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
};

// {"error": message}
Reply ErrorReply(int status, std::string_view message);

struct Service {
  // An InputError from it is a 400, and any other exception a 500.
  std::function<Reply(const Request&)> get;
  // Refuse any Host but loopback's, so that a web page cannot reach us by pointing its own name at 127.0.0.1.
  bool loopback_only = true;
  std::string token;                 // Empty: none is asked for.
  std::set<std::string> open_paths;  // They need no token.
};

// From a request's line and headers to the bytes of the whole response.
std::string Respond(const Service& service, std::string_view head);
std::string Serialise(const Reply& reply, bool with_body = true);

}  // namespace stepscope::endpoint
