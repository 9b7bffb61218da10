#include "base/net/transfer.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <new>

#include "base/core/version.h"
#include "base/net/url.h"

namespace stepscope::net {
namespace {

// Returns $SSL_CERT_FILE, or else this distribution's file of trusted certificates, or else null. libcurl knows only
// the path on the distribution where it was built, and our packages carry it to others.
const char* FindCertificateFile() {
  if (const char* chosen = std::getenv("SSL_CERT_FILE"); chosen != nullptr && *chosen != '\0') return chosen;
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch
                           "/etc/pki/tls/certs/ca-bundle.crt",    // Red Hat, Amazon Linux
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                           "/etc/ssl/ca-bundle.pem",  // SUSE
                           "/etc/ssl/cert.pem"}) {
    if (access(file, R_OK) == 0) return file;
  }
  return nullptr;
}

Failure ClassifyFailure(CURLcode code, bool sent) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
      return Failure::kUnreachable;
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return Failure::kTls;
    case CURLE_OPERATION_TIMEDOUT:
      return sent ? Failure::kTimeout : Failure::kUnreachable;
    case CURLE_ABORTED_BY_CALLBACK:
      return Failure::kCancelled;
    default:
      return Failure::kBroken;
  }
}

// We open the socket ourselves to learn the errno, because libcurl reports any failure here as an unreachable server.
curl_socket_t OpenSocket(void* error, curlsocktype, curl_sockaddr* address) {
  const int opened = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  *static_cast<int*>(error) = opened < 0 ? errno : 0;
  return opened;
}

}  // namespace

void InitialiseCurl() { [[maybe_unused]] static const CURLcode once = curl_global_init(CURL_GLOBAL_DEFAULT); }

Transfer::Transfer(Request request) : request_(std::move(request)) {
  const bool loopback = ParseUrl(request_.url).IsLoopback();
  InitialiseCurl();
  handle_ = curl_easy_init();
  if (handle_ == nullptr) throw std::bad_alloc();
  curl_easy_setopt(handle_, CURLOPT_URL, request_.url.c_str());
  curl_easy_setopt(handle_, CURLOPT_ERRORBUFFER, error_);
  curl_easy_setopt(handle_, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle_, CURLOPT_OPENSOCKETFUNCTION, OpenSocket);
  curl_easy_setopt(handle_, CURLOPT_OPENSOCKETDATA, &socket_error_);
  curl_easy_setopt(handle_, CURLOPT_USERAGENT, ("stepscope/" + std::string(Version())).c_str());
  // HTTP/2 would put concurrent streams on one connection, where they would delay each other.
  curl_easy_setopt(handle_, CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  curl_easy_setopt(handle_, CURLOPT_TIMEOUT_MS, static_cast<long>(request_.timeout.count()));
  if (!request_.unix_socket.empty()) curl_easy_setopt(handle_, CURLOPT_UNIX_SOCKET_PATH, request_.unix_socket.c_str());
  if (loopback) curl_easy_setopt(handle_, CURLOPT_PROXY, "");

  const char* ca_file = request_.tls.ca_file.empty() ? FindCertificateFile() : request_.tls.ca_file.c_str();
  if (ca_file != nullptr) curl_easy_setopt(handle_, CURLOPT_CAINFO, ca_file);
  if (request_.tls.insecure) {
    curl_easy_setopt(handle_, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(handle_, CURLOPT_SSL_VERIFYHOST, 0L);
  }

  for (const std::string& header : request_.headers) headers_ = curl_slist_append(headers_, header.c_str());
  if (request_.method == "POST") {
    headers_ = curl_slist_append(headers_, ("Content-Type: " + request_.content_type).c_str());
    headers_ = curl_slist_append(headers_, "Expect:");  // Waiting for "100 Continue" would count as latency.
    curl_easy_setopt(handle_, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
    curl_easy_setopt(handle_, CURLOPT_POSTFIELDS, request_.body.c_str());
  } else if (request_.method != "GET") {
    curl_easy_setopt(handle_, CURLOPT_CUSTOMREQUEST, request_.method.c_str());
  }
  curl_easy_setopt(handle_, CURLOPT_HTTPHEADER, headers_);
}

Transfer::~Transfer() {
  curl_easy_cleanup(handle_);
  curl_slist_free_all(headers_);
}

int Transfer::Status() const {
  long status = 0;
  curl_easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

Response Transfer::Outcome(CURLcode code) const {
  if (code != CURLE_OK && (socket_error_ == EMFILE || socket_error_ == ENFILE)) {
    return {
        .failure = Failure::kUnreachable,
        .error = "this client ran out of file descriptors. Raise its hard limit (ulimit -Hn), or lower the concurrency",
        .out_of_descriptors = true};
  }
  if (code != CURLE_OK) {
    long bytes_sent = 0;
    curl_easy_getinfo(handle_, CURLINFO_REQUEST_SIZE, &bytes_sent);
    return {.failure = ClassifyFailure(code, bytes_sent > 0),
            .error = *error_ != '\0' ? error_ : curl_easy_strerror(code),
            .timed_out = code == CURLE_OPERATION_TIMEDOUT};
  }
  const char* type = nullptr;
  curl_easy_getinfo(handle_, CURLINFO_CONTENT_TYPE, &type);
  curl_off_t retry_after = 0;
  curl_easy_getinfo(handle_, CURLINFO_RETRY_AFTER, &retry_after);
  return {.status = Status(),
          .content_type = type == nullptr ? "" : type,
          .retry_after = std::chrono::seconds(retry_after)};
}

}  // namespace stepscope::net
