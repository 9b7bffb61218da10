#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace stepscope::net {

struct Tls {
  std::string ca_file;  // If this is empty, $SSL_CERT_FILE is used, or else the system's certificates.
  bool insecure = false;
};

struct Request {
  std::string url;
  std::string method = "GET";  // Only "POST" has a body.
  std::string body;
  std::string content_type = "application/json";  // The type of the request's body.
  std::vector<std::string> headers;               // "Name: value"
  std::chrono::milliseconds timeout{10'000};
  std::size_t max_bytes = std::size_t{64} << 20;
  int max_redirects = 5;
  Tls tls;
  // This is called at least once a second and after a signal. If it returns true, the request is abandoned.
  std::function<bool()> cancelled;
  std::string unix_socket;  // If this is set, it replaces the URL's host and port.
};

// Why a response is missing or incomplete. kUnreachable means that nothing was sent.
enum class Failure { kNone, kUnreachable, kTls, kTimeout, kTooLarge, kCancelled, kBroken };

struct Response {
  int status = 0;  // This is 0 after a failure.
  std::string body;
  std::string content_type;
  std::chrono::seconds retry_after{0};  // From the Retry-After header, whether it gave a delay or a date.
  Failure failure = Failure::kNone;
  std::string error;                // A description of the failure.
  bool timed_out = false;           // This is also set if the time ran out while connecting.
  bool out_of_descriptors = false;  // The request failed because this process had no free file descriptor.

  bool ok() const { return status == 200; }
  // Returns one short line for a message: the failure, or the status and the body if that is short.
  std::string Describe() const;
};

// Blocks until the response is complete. Redirects are followed only within the URL's origin, so that a key goes
// nowhere else, and loopback never goes through a proxy. It throws only for a malformed URL (InputError), and is
// thread-safe.
Response Send(Request request);

}  // namespace stepscope::net
