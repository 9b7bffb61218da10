#include "monitor/otlp/exporter.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/net/http.h"
#include "base/net/url.h"
#include "monitor/otlp/payload.h"
#include "monitor/otlp/rejection.h"

namespace stepscope::otlp {
namespace {

constexpr Nanos kLongestBackOff = 60 * kSecond;
constexpr std::chrono::seconds kLongestRetryAfter{3600};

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
  if (response.status / 100 != 2) response.body.clear();  // It is protobuf too, and of no use in a message.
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
    const bool is_root_cause =
        &entry == &entries.front() && entry.level == console::Level::kError && entry.role != console::Role::kRequest;
    Queue(EncodeLogRecord(entry, occurrences, is_root_cause));
  }
  counts_sent_ = std::move(counts);
}

void Exporter::QueueIncident(const history::Incident& incident) {
  constexpr std::size_t kMostRemembered = 10'000;
  const auto [sent, is_new] = ends_sent_.try_emplace(incident.number, 0);
  if (is_new) Queue(EncodeLogRecord(incident, /*of_end=*/false));
  if (incident.end_ns != 0 && std::exchange(sent->second, incident.end_ns) != incident.end_ns)
    Queue(EncodeLogRecord(incident, /*of_end=*/true));
  if (ends_sent_.size() > kMostRemembered) ends_sent_.erase(ends_sent_.begin());
}

void Exporter::Queue(std::string record) {
  queued_bytes_ += queue_.emplace_back(std::move(record)).size();
  auto first_kept = queue_.begin();
  for (; queued_bytes_ > kMostQueuedBytes; ++first_kept, ++dropped_) queued_bytes_ -= first_kept->size();
  queue_.erase(queue_.begin(), first_kept);
}

Exporter::Outcome Exporter::Push(std::string metrics, std::chrono::milliseconds timeout) {
  Outcome outcome;
  // Returns how many items were left out, if the request was taken.
  const auto send = [&](const char* path, std::string body, const char* what, const char* item) {
    const net::Response response = PostProtobuf(base_ + path, headers_, std::move(body), timeout);
    if (!Accepted(response)) {
      outcome.problem = fmt::format("{} were not taken: {}", what, response.Describe());
      outcome.may_recover = WorthRetrying(response);
      outcome.retry_after = std::clamp(response.retry_after, {}, kLongestRetryAfter).count() * kSecond;
      return std::optional<std::int64_t>();
    }
    const Rejection rejection = DecodeRejection(response.body);
    if (rejection.count > 0) {
      outcome.rejection = fmt::format("the collector rejected {}{}{}", FormatCount(rejection.count, item),
                                      rejection.reason.empty() ? "" : ": ", Printable(rejection.reason));
    }
    return std::optional(rejection.count);
  };
  if (!queue_.empty()) {
    const auto rejected = send("/v1/logs", EncodeLogs(queue_, resource_), "errors", "error");
    if (outcome.may_recover) return outcome;
    dropped_ += std::min(rejected.value_or(INT64_MAX), std::ssize(queue_));
    queue_.clear();
    queued_bytes_ = 0;
  }
  send("/v1/metrics", std::move(metrics), "metrics", "data point");
  return outcome;
}

Nanos Exporter::PauseAfter(const Outcome& outcome, Nanos interval) {
  back_off_ = outcome.may_recover ? std::min(std::max(2 * back_off_, interval), kLongestBackOff) : 0;
  // So that a fleet does not return all at once.
  const Nanos jittered = Scaled(back_off_, std::uniform_real_distribution(1.0, 1.25)(jitter_));
  return outcome.retry_after > 0 ? outcome.retry_after : jittered;
}

}  // namespace stepscope::otlp
