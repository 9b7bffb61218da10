#include "diagnosis/rules/stall_detector.h"

#include <algorithm>

namespace stepscope::rules {
namespace {

// One or two requests can each be slow to start for reasons of their own, but this many cannot.
constexpr double kSeveralRequests = 3;
// The metrics, the access log and the sockets are read at different moments, so an event can appear this much later in
// one of them.
constexpr Nanos kSourceSkew = 3 * kSecond / 2;
// The front end answers health checks and similar queries sooner than this.
constexpr Nanos kMaxQuickAnswer = kSecond;
// Gauges lag by a few steps, so the last requests may have ended during this many samples.
constexpr std::size_t kLagSamples = 3;
constexpr int kMaxScore = 3;

double RequestsIn(const SchedulerSample& sample) { return sample.running + sample.waiting; }

bool AwaitsAnswer(const Connection& connection) {
  return connection.unanswered && connection.quiet_for >= kMaxQuickAnswer;
}

}  // namespace

void StallDetector::Update(const SchedulerSample& sample, Nanos now) {
  const bool is_first = !last_;
  if (is_first) {
    last_ = sample;
    arrivals_taken_ = sample.arrivals;
  }
  const bool progressed = is_first || sample.progress != last_->progress;
  TrackProgress(sample, progressed, now);
  TrackArrivals(sample, progressed, now);
  TrackClients(sample, progressed, now);
  TrackActivity(sample, now);
  TrackWait(sample, progressed, now);
  last_ = sample;

  if (sample.paused) {
    ResetWait(now);
    status_.phase = Phase::kPaused;
  } else if (status_.since_ns == 0) {
    status_.phase = gauges_are_stale_ ? Phase::kStaleGauges : Phase::kIdle;
  } else if (status_.length < threshold_ + extra_time_) {
    status_.phase = Phase::kServing;
  } else if (NobodyWaits(sample, now)) {
    ResetWait(now);
    gauges_are_stale_ = RequestsIn(sample) > 0;
    status_ = {.phase = gauges_are_stale_ ? Phase::kStaleGauges : Phase::kIdle};
  } else if (status_.phase != Phase::kStalled) {
    status_.phase = Classify(sample, now);
  }
}

void StallDetector::ResetWait(Nanos now) {
  reset_ns_ = now;
  was_decoding_ = false;
  if (last_) arrivals_taken_ = last_->arrivals;
  if (status_.since_ns == 0) return;
  status_.since_ns = now;
  status_.length = 0;
  if (status_.phase != Phase::kPaused) status_.phase = Phase::kServing;
}

void StallDetector::TrackProgress(const SchedulerSample& sample, bool progressed, Nanos now) {
  // Every heartbeat must have changed, since one idle rank's loop says nothing about the others.
  if (!sample.heartbeats.empty() && std::ranges::equal(sample.heartbeats, last_->heartbeats, std::not_equal_to()))
    heartbeat_ns_ = now;
  if (progressed || RequestsIn(sample) != RequestsIn(*last_)) gauges_are_stale_ = false;
  if (progressed) {
    progress_ns_ = now;
    const bool took_a_prompt = sample.input_tokens != last_->input_tokens;
    was_decoding_ =
        sample.output_tokens != last_->output_tokens && (!took_a_prompt || sample.running >= kSeveralRequests);
  } else if (last_->running == 0) {
    was_decoding_ = false;
  }
  recent_ended_.push_back(sample.ended);
  if (recent_ended_.size() > kLagSamples) recent_ended_.pop_front();
}

void StallDetector::TrackArrivals(const SchedulerSample& sample, bool progressed, Nanos now) {
  if (sample.arrivals > last_->arrivals) client_ns_ = now;
  if (sample.arrivals - sample.ended > last_->arrivals - last_->ended) backlog_grew_ns_ = now;
  if (sample.arrivals_are_logged) {
    // A reply that is not streamed is logged after its last token.
    if (now - progress_ns_ <= kSourceSkew) arrivals_taken_ = sample.arrivals;
  } else if (sample.heartbeats.empty()) {
    // Without a heartbeat, a refused request looks the same as one that was never taken up.
    arrivals_taken_ = sample.arrivals;
  } else if (progressed || heartbeat_ns_ == now) {
    // The loop may have stopped since the last sample, before the latest requests arrived.
    const double taken =
        std::max(0.0, sample.ended - last_->ended) + std::max(0.0, RequestsIn(sample) - RequestsIn(*last_));
    arrivals_taken_ = std::min(sample.arrivals, last_->arrivals + taken);
  }
}

void StallDetector::TrackClients(const SchedulerSample& sample, bool progressed, Nanos now) {
  // Clients may connect through another port, a Unix socket or a container's network, where no connection is visible.
  if (RequestsIn(sample) > 0 && (progressed || RequestsIn(sample) > RequestsIn(*last_))) {
    connections_score_ = std::clamp(connections_score_ + (sample.connections.empty() ? -1 : 1), -kMaxScore, kMaxScore);
  }
  // A stream that has received only its headers looks like an idle keep-alive connection, but servers close those after
  // 5 s.
  const auto waits = [&](const Connection& connection) {
    return AwaitsAnswer(connection) || connection.quiet_for >= threshold_ * 3 / 5;
  };
  if (std::ranges::any_of(sample.connections, waits)) client_ns_ = now;
}

void StallDetector::TrackActivity(const SchedulerSample& sample, Nanos now) {
  // A sampling profiler stops a process briefly, so only two stops in a row count.
  const bool is_brief_stop = sample.activity == Activity::kStopped && last_->activity != Activity::kStopped;
  const Activity activity = is_brief_stop ? Activity::kUnknown : sample.activity;
  if (activity == Activity::kWorking) working_ns_ = now;
  if (activity == Activity::kBusy) busy_ns_ = now;
  status_.scrape_blocked = sample.scrape_blocked;
  // One operator can run for a long time without a sign of work. A step that stays busy therefore counts as working for
  // as long again as it had lasted at the last such sign.
  const bool still_works =
      status_.since_ns != 0 && IsRecent(busy_ns_, now) && now - working_ns_ <= working_ns_ - status_.since_ns;
  // A scheduler whose loop runs is not in a step, however much CPU its polling takes.
  status_.activity = activity == Activity::kStopped              ? Activity::kStopped
                     : IsRecent(working_ns_, now) || still_works ? Activity::kWorking
                     : LoopRuns(now)                             ? Activity::kNone
                     : IsRecent(busy_ns_, now)                   ? Activity::kBusy
                                                                 : activity;
}

void StallDetector::TrackWait(const SchedulerSample& sample, bool progressed, Nanos now) {
  const bool is_stopped = status_.activity == Activity::kStopped;
  const Nanos earliest = std::max(progress_ns_, reset_ns_);
  double connected = 0;
  Nanos began = now;
  for (const Connection& connection : sample.connections) {
    const Nanos asked_ns = now - connection.quiet_for;
    // If the server has made progress since a connection's last message, that message was not a request for the model.
    const bool is_request = sample.is_rank ? LoopHalted(sample, now) && AwaitsAnswer(connection)
                                           : AwaitsAnswer(connection) && asked_ns >= progress_ns_ - kSourceSkew;
    if (progressed || !(is_request || (is_stopped && connection.quiet_for >= kMaxQuickAnswer))) continue;
    ++connected;
    if (is_request && !sample.is_rank) began = std::min(began, std::max(asked_ns, earliest));
  }
  status_.running = gauges_are_stale_ ? 0 : sample.running;
  status_.waiting = gauges_are_stale_ ? 0 : sample.waiting;
  const double held = status_.running + status_.waiting;
  const double arrived = progressed || heartbeat_ns_ == now ? 0 : sample.arrivals - arrivals_taken_;
  status_.unseen = std::max({0.0, arrived, connected - held});

  const bool has_requests = held + status_.unseen > 0;
  if (progressed || !has_requests) extra_time_ = 0;
  if (progressed || !has_requests || status_.since_ns == 0) status_.since_ns = has_requests ? began : 0;
  status_.length = has_requests ? now - status_.since_ns : 0;
  const bool all_just_ended = held > 0 && recent_ended_.back() - recent_ended_.front() >= held;
  if (sample.heartbeats.empty() && all_just_ended && status_.length < 2 * kSecond) extra_time_ = sample.gauge_lag;
}

bool StallDetector::LoopRuns(Nanos now) const { return heartbeat_ns_ != 0 && now - heartbeat_ns_ <= kSourceSkew; }

bool StallDetector::LoopHalted(const SchedulerSample& sample, Nanos now) const {
  return !sample.heartbeats.empty() && !LoopRuns(now);
}

bool StallDetector::NobodyWaits(const SchedulerSample& sample, Nanos now) const {
  if (status_.activity == Activity::kStopped || LoopHalted(sample, now) || IsRecent(client_ns_, now)) return false;
  if (connections_score_ > 0) return true;
  // No connections are visible. A scheduler that is free would be producing tokens for any running request, and one
  // whose count of requests grew without an arrival has leaked that count.
  return (sample.answers && status_.running > 0) ||
         (LoopRuns(now) && backlog_grew_ns_ < status_.since_ns - 2 * kSourceSkew);
}

// A request can wait for its first token while nothing here computes: for an image, an adapter, or another server's
// prefill. A reply that has begun never does.
bool StallDetector::MayBeOneSlowStart() const {
  return status_.running > 0 ? !was_decoding_ : status_.waiting + status_.unseen < kSeveralRequests;
}

StallDetector::Phase StallDetector::Classify(const SchedulerSample& sample, Nanos now) const {
  // A single connection or log line may not be a request at all. If it failed /ready, no traffic would arrive to
  // correct the mistake.
  const bool has_real_requests =
      status_.running + status_.waiting > 0 || status_.unseen >= kSeveralRequests || LoopHalted(sample, now);
  const auto stalled_after = [&](int limit, Phase before) {
    return has_real_requests && status_.length >= limit * threshold_ ? Phase::kStalled : before;
  };
  switch (status_.activity) {
    case Activity::kStopped:
      return Phase::kStalled;
    case Activity::kWorking:
      return stalled_after(kBusyLimit, Phase::kLongStep);
    case Activity::kBusy:
      return stalled_after(kBusyLimit, Phase::kSuspected);
    case Activity::kNone:
      if (!MayBeOneSlowStart()) return Phase::kStalled;
      break;
    case Activity::kUnknown:
      break;
  }
  return stalled_after(kQuietLimit, Phase::kSuspected);
}

}  // namespace stepscope::rules
