#pragma once

#include <curl/curl.h>

#include "base/net/http.h"

namespace stepscope::net {

// A libcurl handle that is configured for one request. It owns everything that the handle points to.
class Transfer {
 public:
  explicit Transfer(Request request);
  ~Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  CURL* handle() const { return handle_; }
  int Status() const;
  // Returns the response without its body.
  Response Outcome(CURLcode code) const;

 private:
  const Request request_;
  CURL* handle_ = nullptr;
  curl_slist* headers_ = nullptr;
  char error_[CURL_ERROR_SIZE] = {};
  int socket_error_ = 0;
};

// Only the first call in a process has any effect.
void InitialiseCurl();

}  // namespace stepscope::net
