#include "serving/load/freeze_detector.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/metrics/prometheus_reader.h"
#include "base/metrics/store.h"
#include "knowledge/engines/series_reader.h"

namespace stepscope::load {
namespace {

constexpr Nanos kFirstReport = 15 * kSecond, kBetweenReports = 60 * kSecond, kDefaultLimit = 300 * kSecond;
constexpr Nanos kSlowPrefillToken = 20 * kMillisecond, kSlowDecodeToken = 500 * kMillisecond;

class ScrapeCollector : public net::StreamHandler {
 public:
  explicit ScrapeCollector(std::optional<std::string>& scrape) : scrape_(scrape) {}

  bool OnBytes(std::string_view bytes) override { return body_.append(bytes).size() < net::Request().max_bytes; }
  void OnEnd(const net::Response& response) override {
    if (response.ok()) scrape_ = std::move(body_);
  }

 private:
  std::optional<std::string>& scrape_;
  std::string body_;
};

}  // namespace

void FreezeDetector::Expect(std::int64_t prompt_tokens, std::int64_t unstreamed_tokens) {
  longest_request_ =
      std::max(longest_request_, prompt_tokens * kSlowPrefillToken + unstreamed_tokens * kSlowDecodeToken);
}

void FreezeDetector::Reset(Nanos now) {
  last_output_ = last_work_ = last_fetch_ = now;
  reports_ = 0;
  progress_.clear();
}

Nanos FreezeDetector::Limit() const {
  const std::optional<double> given = server_.stall_timeout_s();
  return given ? Scaled(kSecond, *given) : std::max(kDefaultLimit, longest_request_);
}

void FreezeDetector::Check(Nanos now, std::int64_t open_requests) {
  PollMetrics(now);
  const Nanos silence = now - last_output_;
  const bool gives_up = now - last_work_ >= Limit();
  if (!gives_up && silence < std::min(kFirstReport, Limit() / 2) + reports_ * kBetweenReports) return;
  const std::string fact = fmt::format("nothing has arrived from {} for {}, with {} open", server_.url(),
                                       FormatLongDuration(silence), FormatCount(open_requests, "request"));
  if (gives_up) {
    throw ServerFrozen(
        fact + ", so the server seems to be frozen. See its log. If it is only slow, raise --stall-timeout SECONDS.");
  }
  ++reports_;
  server_.progress().Note(last_work_ > last_output_
                              ? fmt::format("{}. Still waiting, because the server's metrics showed work {} ago.", fact,
                                            FormatLongDuration(now - last_work_))
                              : fmt::format("{}. The wait times out after {}.", fact, FormatLongDuration(Limit())));
}

// The scrape runs in the background. Some servers answer only between steps, and waiting for that would delay the
// requests that are due and the tokens that are being timed.
void FreezeDetector::PollMetrics(Nanos now) {
  if (fetches_ && fetches_->open_streams() > 0) {
    fetches_->Poll({});
    if (const std::optional<std::string> scrape = std::exchange(scrape_, std::nullopt)) ReadMetrics(*scrape, now);
    return;
  }
  const engines::MetricsTraits& traits = server_.engine().metrics;
  if (traits.path.empty() || traits.progress.empty() || now - last_fetch_ < std::min(kFirstReport, Limit() / 4)) return;
  last_fetch_ = now;
  if (!fetches_) fetches_.emplace();
  fetches_->Add(server_.RequestTo(traits.path), std::make_unique<ScrapeCollector>(scrape_));
}

void FreezeDetector::ReadMetrics(std::string_view scrape, Nanos now) {
  std::vector<double> progress;
  metrics::PrometheusReader parser({}, engines::IsKnownSeries);
  metrics::Store store;
  store.Prefer(engines::IsKnownSeries);
  store.Update(metrics::Origin::kEngine, parser.Read(scrape), 0);
  const engines::MetricsTraits& traits = server_.engine().metrics;
  const engines::SeriesReader reader(store, traits);
  progress.reserve(traits.progress.size());
  for (const std::string& name : traits.progress) progress.push_back(reader.Sum(reader.Named(name)).value_or(0));
  if (!progress_.empty() && progress != progress_) last_work_ = now;
  progress_ = std::move(progress);
}

}  // namespace stepscope::load
