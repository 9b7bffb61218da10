#pragma once

#include <curl/curl.h>

#include "base/net/http.h"

namespace stepscope::net {

// One libcurl handle, set up for a request. It owns all that the handle points to.
class Transfer {
 public:
  explicit Transfer(Request request);
  ~Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  CURL* handle() const { return handle_; }
  const Request& request() const { return request_; }
  int Status() const;
  // Everything but the body.
  Response Outcome(CURLcode code) const;

 private:
  const Request request_;
  CURL* handle_ = nullptr;
  curl_slist* headers_ = nullptr;
  char error_[CURL_ERROR_SIZE] = {};
  int socket_error_ = 0;
};

// Once for the process; later calls do nothing.
void InitialiseCurl();

}  // namespace stepscope::net
