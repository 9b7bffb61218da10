#include "serving/bench/outage_detector.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "base/core/error.h"

namespace stepscope::bench {
namespace {

constexpr int kFailuresInARow = 8, kProbeAttempts = 3;
constexpr std::chrono::milliseconds kBetweenAttempts{300};

}  // namespace

void OutageDetector::DuringRun(const load::Driver& driver) {
  // A connection also fails when the client runs out of ports, so the check repeats each time the refusals double.
  if (driver.refusals() > 2 * refusals_) {
    refusals_ = driver.refusals();
    RequireListener();
  }
  const int failures = driver.failures_in_a_row();
  if (failures == 0) next_failures_ = 0;
  if (failures < std::max(kFailuresInARow, next_failures_) || driver.open_requests() > 0) return;
  next_failures_ = 2 * failures;
  RequireReply();
}

void OutageDetector::AfterRun(const load::Driver& driver) const {
  if (driver.failures_in_a_row() > 0) RequireReply();
}

void OutageDetector::RequireListener() const {
  if (client_.server().IsGone()) {
    throw EnvironmentError(fmt::format("the server died during the run: nothing listens at {} any more. See its log.",
                                       client_.server().url()));
  }
}

void OutageDetector::RequireReply() const {
  requests::Record record;
  for (int attempt = 0; attempt < kProbeAttempts; ++attempt) {
    if (attempt > 0) client_.server().progress().Pause(kBetweenAttempts);
    record = load::SendOne(client_, {.text = "Count to ten: one, two,", .max_tokens = 2});
    // A server that rejects or rate-limits a request is alive.
    if (record.ok() || record.is_our_fault || (record.status >= 400 && record.status < 500)) return;
    if (record.is_refused) RequireListener();
  }
  throw EnvironmentError(fmt::format(
      "{} stopped serving during the run: every request now fails, even when it is sent alone ({}). See its log.",
      client_.server().url(), record.error));
}

}  // namespace stepscope::bench
