#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace stepscope::net {

struct Tls {
  std::string ca_file;  // Empty: $SSL_CERT_FILE, else the system's authorities.
  bool insecure = false;
};

struct Request {
  std::string url;
  std::string method = "GET";  // Only "POST" has a body.
  std::string body;
  std::string content_type = "application/json";  // Of the body.
  std::vector<std::string> headers;               // "Name: value"
  std::chrono::milliseconds timeout{10'000};
  std::size_t max_bytes = std::size_t{64} << 20;
  int max_redirects = 5;
  Tls tls;
  // Asked at least once a second, and after a signal. True abandons the request.
  std::function<bool()> cancelled;
  std::string unix_socket;  // Where to connect, in place of the URL's host and port.
};

// Why an answer is missing or incomplete. kUnreachable means that nothing was sent.
enum class Failure { kNone, kUnreachable, kTls, kTimeout, kTooLarge, kCancelled, kBroken };

struct Response {
  int status = 0;  // 0 where there is a failure.
  std::string body;
  std::string content_type;
  std::chrono::seconds retry_after{0};  // Of that header, in either of its forms.
  Failure failure = Failure::kNone;
  std::string error;          // The failure in words.
  bool timed_out = false;     // Also where the time ran out while connecting.
  bool is_our_fault = false;  // This machine had no descriptor for it.

  bool ok() const { return status == 200; }
  // One short line for a message: the failure, or the status and the start of the body.
  std::string Describe() const;
};

// Blocks until the answer is whole. Redirects are followed only within the URL's origin, so a key goes nowhere else,
// and loopback never goes through a proxy. Throws only for a malformed URL (InputError). Any thread may call.
Response Send(Request request);

}  // namespace stepscope::net
