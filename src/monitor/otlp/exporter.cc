#include "monitor/otlp/exporter.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/core/text.h"
#include "base/net/http.h"
#include "base/net/url.h"
#include "monitor/otlp/payload.h"

namespace stepscope::otlp {
namespace {

constexpr std::size_t kMaxQueuedBytes = 2 << 20;
constexpr Nanos kMaxBackOff = 60 * kSecond;
constexpr std::chrono::seconds kMaxRetryAfter{3600};

std::string PercentDecode(std::string_view text) {
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> decoded(
      curl_easy_unescape(nullptr, std::string(text).c_str(), 0, &size), curl_free);
  return Printable({decoded.get(), static_cast<std::size_t>(size)});
}

// The OTLP specification lists the statuses that are worth a retry. Status 0 means that there was no response.
bool IsRetryable(int status) { return status == 0 || status == 429 || (status >= 502 && status <= 504); }

}  // namespace

metrics::Tags ParseKeyValues(std::string_view text) {
  metrics::Tags pairs;
  for (const std::string_view pair : Split(text, ',')) {
    const std::size_t equals = pair.find('=');
    if (equals == pair.npos) continue;
    pairs.emplace_back(PercentDecode(Trim(pair.substr(0, equals))), PercentDecode(Trim(pair.substr(equals + 1))));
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
    const bool is_root_cause = &entry == &entries.front() && entry.level == console::Level::kError &&
                               entry.role != console::ErrorRole::kRequest;
    Queue(EncodeLogRecord(entry, occurrences, is_root_cause));
  }
  counts_sent_ = std::move(counts);
}

void Exporter::QueueIncident(const history::Incident& incident) {
  constexpr std::size_t kMaxRemembered = 10'000;
  const auto [sent, is_new] = ends_sent_.try_emplace(incident.number, 0);
  if (is_new) Queue(EncodeLogRecord(incident, /*is_end=*/false));
  if (incident.end_ns != 0 && std::exchange(sent->second, incident.end_ns) != incident.end_ns)
    Queue(EncodeLogRecord(incident, /*is_end=*/true));
  if (ends_sent_.size() > kMaxRemembered) ends_sent_.erase(ends_sent_.begin());
}

void Exporter::Queue(std::string record) {
  queued_bytes_ += queue_.emplace_back(std::move(record)).size();
  auto first_kept = queue_.begin();
  for (; queued_bytes_ > kMaxQueuedBytes; ++first_kept, ++dropped_) queued_bytes_ -= first_kept->size();
  queue_.erase(queue_.begin(), first_kept);
}

Exporter::Outcome Exporter::Push(std::string metrics, std::chrono::milliseconds timeout) {
  Outcome outcome;
  // Returns how many items the collector rejected, or nothing if it refused the whole request.
  const auto send = [&](const char* path, std::string body, const char* what, const char* item) {
    net::Response response = net::Send({.url = base_ + path,
                                        .method = "POST",
                                        .body = std::move(body),
                                        .content_type = "application/x-protobuf",
                                        .headers = headers_,
                                        .timeout = timeout,
                                        .max_redirects = 0});
    if (response.status / 100 != 2) {
      response.body.clear();  // The body is protobuf too, which is of no use in a message.
      outcome.problem = fmt::format("the collector did not accept the {}: {}", what, response.Describe());
      outcome.may_recover = IsRetryable(response.status);
      outcome.retry_after = std::clamp(response.retry_after, {}, kMaxRetryAfter).count() * kSecond;
      wait_until_ns_ = metrics::Now() + outcome.retry_after;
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
    const auto rejected = send("/v1/logs", EncodeRequest(queue_, resource_), "errors", "error");
    if (outcome.may_recover) return outcome;
    dropped_ += std::min(rejected.value_or(INT64_MAX), std::ssize(queue_));
    queue_.clear();
    queued_bytes_ = 0;
  }
  send("/v1/metrics", std::move(metrics), "metrics", "data point");
  return outcome;
}

Nanos Exporter::PauseAfter(const Outcome& outcome, Nanos interval) {
  back_off_ = outcome.may_recover ? std::min(std::max(2 * back_off_, interval), kMaxBackOff) : 0;
  // The jitter keeps the servers of a fleet from all retrying at once.
  const Nanos jittered = Scaled(back_off_, std::uniform_real_distribution(1.0, 1.25)(jitter_));
  return outcome.retry_after > 0 ? outcome.retry_after : jittered;
}

}  // namespace stepscope::otlp
