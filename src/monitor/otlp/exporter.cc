#include "monitor/otlp/exporter.h"

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/net/http.h"
#include "base/net/url.h"
#include "monitor/otlp/payload.h"

namespace stepscope::otlp {
namespace {

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool escape = text[i] == '%' && i + 2 < text.size();
    const auto byte = escape ? ParseNumber<unsigned char>(text.substr(i + 1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text[i];
    i += byte ? 2 : 0;
  }
  return Printable(decoded);
}

net::Response PostProtobuf(const std::string& url, const std::vector<std::string>& headers, std::string body,
                           std::chrono::milliseconds timeout) {
  net::Response response = net::Send({.url = url,
                                      .method = "POST",
                                      .body = std::move(body),
                                      .content_type = "application/x-protobuf",
                                      .headers = headers,
                                      .timeout = timeout,
                                      .max_redirects = 0});
  response.body.clear();  // It is protobuf too, and of no use in a message.
  return response;
}

bool Accepted(const net::Response& response) { return response.status / 100 == 2; }

// As the OTLP specification lists them. Anything else would be refused again.
bool WorthRetrying(const net::Response& response) {
  return response.status == 0 || response.status == 429 || (response.status >= 502 && response.status <= 504);
}

}  // namespace

metrics::Tags ParseKeyValues(std::string_view text) {
  metrics::Tags pairs;
  for (const std::string_view pair : Split(text, ',')) {
    const std::size_t equals = pair.find('=');
    if (equals == pair.npos) continue;
    pairs.emplace_back(PercentDecoded(Trim(pair.substr(0, equals))), PercentDecoded(Trim(pair.substr(equals + 1))));
  }
  return pairs;
}

Exporter::Exporter(std::string_view endpoint, const metrics::Tags& headers, metrics::Tags resource)
    : resource_(std::move(resource)) {
  const net::Url url = net::ParseUrl(endpoint);
  base_ = url.Origin() + url.path;
  for (const std::string_view signal : {"/v1/metrics", "/v1/logs"}) {
    if (base_.ends_with(signal)) base_.resize(base_.size() - signal.size());
  }
  for (const auto& [name, value] : headers) headers_.push_back(name + ": " + value);
}

void Exporter::QueueErrors(const std::vector<console::Entry>& entries) {
  std::map<std::int64_t, std::int64_t> counts;
  for (const console::Entry& entry : entries) {
    const std::int64_t occurrences = entry.count - counts_sent_[entry.id];
    counts[entry.id] = entry.count;
    if (occurrences <= 0) continue;
    const bool is_root_cause = &entry == &entries.front() && entry.level == console::Level::kError;
    queue_.push_back(EncodeLogRecord(entry, occurrences, is_root_cause));
    queued_bytes_ += queue_.back().size();
  }
  counts_sent_ = std::move(counts);

  auto first_kept = queue_.begin();
  for (; queued_bytes_ > kMostQueuedBytes; ++first_kept, ++dropped_) queued_bytes_ -= first_kept->size();
  queue_.erase(queue_.begin(), first_kept);
}

std::string Exporter::Push(std::string metrics, std::chrono::milliseconds timeout) {
  std::string problem;
  if (!queue_.empty()) {
    const net::Response response = PostProtobuf(base_ + "/v1/logs", headers_, EncodeLogs(queue_, resource_), timeout);
    if (!Accepted(response)) problem = "errors were not taken: " + response.Describe();
    if (response.status == 0) return problem;
    if (!WorthRetrying(response)) {
      if (!Accepted(response)) dropped_ += std::ssize(queue_);
      queue_.clear();
      queued_bytes_ = 0;
    }
  }
  const net::Response response = PostProtobuf(base_ + "/v1/metrics", headers_, std::move(metrics), timeout);
  return Accepted(response) ? problem : "metrics were not taken: " + response.Describe();
}

}  // namespace stepscope::otlp
