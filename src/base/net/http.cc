#include "base/net/http.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"
#include "base/core/units.h"
#include "base/net/transfer.h"
#include "base/net/url.h"

namespace stepscope::net {
namespace {

// With libcurl's default of 16 KB, a large scrape, which `run` makes every second, takes 80 rounds of poll and recv.
constexpr long kReceiveBytes = 100 << 10;

struct CappedBody {
  CURL* handle = nullptr;
  std::size_t limit = 0;
  std::string bytes;
  bool overflowed = false;
};

std::size_t AppendCapped(char* data, std::size_t, std::size_t size, void* context) {
  auto& body = *static_cast<CappedBody*>(context);
  body.overflowed = size > body.limit - body.bytes.size();
  if (body.overflowed) return 0;
  if (body.bytes.empty()) {
    // Growing by doubling would copy a large body several times, each time into fresh memory.
    curl_off_t announced = -1;
    curl_easy_getinfo(body.handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    if (announced > 0) body.bytes.reserve(std::min(static_cast<std::size_t>(announced), body.limit));
  }
  body.bytes.append(data, size);
  return size;
}

int CheckCancelled(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<const Request*>(context)->cancelled() ? 1 : 0;
}

Response SendOnce(const Request& request, std::string& redirect) {
  const Transfer transfer(request);
  CappedBody body{.handle = transfer.handle(), .limit = request.max_bytes};
  curl_easy_setopt(transfer.handle(), CURLOPT_BUFFERSIZE, kReceiveBytes);
  curl_easy_setopt(transfer.handle(), CURLOPT_WRITEFUNCTION, AppendCapped);
  curl_easy_setopt(transfer.handle(), CURLOPT_WRITEDATA, &body);
  if (request.cancelled) {
    curl_easy_setopt(transfer.handle(), CURLOPT_XFERINFOFUNCTION, CheckCancelled);
    curl_easy_setopt(transfer.handle(), CURLOPT_XFERINFODATA, &request);
    curl_easy_setopt(transfer.handle(), CURLOPT_NOPROGRESS, 0L);
  }
  Response response = transfer.Outcome(curl_easy_perform(transfer.handle()));
  if (body.overflowed) {
    return {.failure = Failure::kTooLarge,
            .error = "the response is larger than " + FormatBytes(static_cast<std::int64_t>(request.max_bytes))};
  }
  response.body = std::move(body.bytes);
  const char* location = nullptr;
  curl_easy_getinfo(transfer.handle(), CURLINFO_REDIRECT_URL, &location);
  redirect = location == nullptr ? "" : location;
  return response;
}

bool SameOrigin(const std::string& a, const std::string& b) {
  try {
    return ParseUrl(a).Origin() == ParseUrl(b).Origin();
  } catch (const std::runtime_error&) {
    return false;
  }
}

}  // namespace

std::string Response::Describe() const {
  if (failure != Failure::kNone) return error;
  // A long body is dropped rather than shortened, because half a key would escape redaction.
  const std::string_view text = Trim(body);
  if (text.empty() || text.size() > 2000) return fmt::format("HTTP {}", status);
  return fmt::format("HTTP {}: {}", status, Printable(text));
}

Response Send(Request request) {
  for (int redirects = 0;; ++redirects) {
    std::string location;
    Response response = SendOnce(request, location);
    if (location.empty() || redirects == request.max_redirects || !SameOrigin(request.url, location)) return response;
    request.url = location;
    if (response.status == 303) request.method = "GET";
  }
}

}  // namespace stepscope::net
