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
  std::string method;
  std::multimap<std::string, std::string> headers;
};

struct Reply {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
};

// Returns a reply whose body is {"error": message}.
Reply ErrorReply(int status, std::string_view message);

struct Service {
  // An InputError that this throws becomes status 400, and any other exception becomes 500.
  std::function<Reply(const Request&)> get;
  // Refuses a Host header that is not loopback, so that a web page cannot reach us by pointing its name at 127.0.0.1.
  bool loopback_only = true;
  std::string token;                 // If this is empty, no token is required.
  std::set<std::string> open_paths;  // These paths need no token.
};

// Checks the request's Host header, token and method, and then passes it to the service.
Reply Respond(const Service& service, const Request& request);

}  // namespace stepscope::endpoint
