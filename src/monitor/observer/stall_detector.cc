#include "monitor/observer/stall_detector.h"

#include <algorithm>
#include <functional>

namespace stepscope::observer {
namespace {

// One or two requests can each be slow to start for reasons of their own. So many are not.
constexpr double kSeveralRequests = 3;
// The page, the access log and the sockets are read at different moments, so one event may show so much later in one.
constexpr Nanos kSourceSkew = 3 * kSecond / 2;
// Health checks and other questions to the front end are answered sooner than this.
constexpr Nanos kQuickAnswer = kSecond;
// Gauges lag by a few steps, in which the last requests end.
constexpr std::size_t kReadingsOfEnds = 3;
constexpr int kHighestScore = 3;

double Held(const SchedulerReading& reading) { return reading.running + reading.waiting; }

bool AwaitsAnswer(const Connection& connection) {
  return connection.unanswered && connection.quiet_for >= kQuickAnswer;
}

}  // namespace

void StallDetector::Update(const SchedulerReading& reading, Nanos now) {
  const bool is_first = !last_;
  if (is_first) {
    last_ = reading;
    arrivals_taken_ = reading.arrivals;
  }
  const bool moved = is_first || reading.progress != last_->progress;
  NoteProgress(reading, moved, now);
  NoteArrivals(reading, moved, now);
  NoteClients(reading, moved, now);
  NoteActivity(reading, now);
  TrackWait(reading, moved, now);
  last_ = reading;

  if (reading.paused) {
    Forgive(now);
    status_.phase = Phase::kPaused;
  } else if (status_.since_ns == 0) {
    status_.phase = gauges_are_stale_ ? Phase::kStaleGauges : Phase::kIdle;
  } else if (status_.length < threshold_ + extra_time_) {
    status_.phase = Phase::kServing;
  } else if (NobodyWaits(reading, now)) {
    Forgive(now);
    gauges_are_stale_ = Held(reading) > 0;
    status_ = {.phase = gauges_are_stale_ ? Phase::kStaleGauges : Phase::kIdle};
  } else if (status_.phase != Phase::kStalled) {
    status_.phase = Judge(reading, now);
  }
}

void StallDetector::Forgive(Nanos now) {
  forgiven_ns_ = now;
  was_decoding_ = false;
  if (last_) arrivals_taken_ = last_->arrivals;
  if (status_.since_ns == 0) return;
  status_.since_ns = now;
  status_.length = 0;
  if (status_.phase != Phase::kPaused) status_.phase = Phase::kServing;
}

void StallDetector::NoteProgress(const SchedulerReading& reading, bool moved, Nanos now) {
  // One idle rank's loop says nothing about the others.
  if (!reading.heartbeats.empty() && std::ranges::equal(reading.heartbeats, last_->heartbeats, std::not_equal_to()))
    heartbeat_ns_ = now;
  if (moved || Held(reading) != Held(*last_)) gauges_are_stale_ = false;
  if (moved) {
    progress_ns_ = now;
    const bool took_a_prompt = reading.input_tokens != last_->input_tokens;
    was_decoding_ =
        reading.output_tokens != last_->output_tokens && (!took_a_prompt || reading.running >= kSeveralRequests);
  } else if (last_->running == 0) {
    was_decoding_ = false;
  }
  recent_ended_.push_back(reading.ended);
  if (recent_ended_.size() > kReadingsOfEnds) recent_ended_.pop_front();
}

void StallDetector::NoteArrivals(const SchedulerReading& reading, bool moved, Nanos now) {
  if (reading.arrivals > last_->arrivals) client_ns_ = now;
  if (reading.arrivals - reading.ended > last_->arrivals - last_->ended) backlog_grew_ns_ = now;
  if (reading.arrivals_are_logged) {
    // A reply that is not streamed is logged after its last token.
    if (now - progress_ns_ <= kSourceSkew) arrivals_taken_ = reading.arrivals;
  } else if (reading.heartbeats.empty()) {
    arrivals_taken_ = reading.arrivals;  // Nothing tells a refused request from one that was never taken up.
  } else if (moved || heartbeat_ns_ == now) {
    // The loop may have stopped since the last reading, before the latest requests came.
    const double taken = std::max(0.0, reading.ended - last_->ended) + std::max(0.0, Held(reading) - Held(*last_));
    arrivals_taken_ = std::min(reading.arrivals, last_->arrivals + taken);
  }
}

void StallDetector::NoteClients(const SchedulerReading& reading, bool moved, Nanos now) {
  // Clients may come by another port, a Unix socket or a container's network, where no connection shows.
  if (Held(reading) > 0 && (moved || Held(reading) > Held(*last_))) {
    connections_score_ =
        std::clamp(connections_score_ + (reading.connections.empty() ? -1 : 1), -kHighestScore, kHighestScore);
  }
  // A stream that has had its headers and nothing more looks like an idle keep-alive, which servers close after 5 s.
  const auto waits = [&](const Connection& connection) {
    return AwaitsAnswer(connection) || connection.quiet_for >= threshold_ * 3 / 5;
  };
  if (std::ranges::any_of(reading.connections, waits)) client_ns_ = now;
}

void StallDetector::NoteActivity(const SchedulerReading& reading, Nanos now) {
  // A sampling profiler stops a process for a moment at a time.
  const bool is_blip = reading.activity == Activity::kStopped && last_->activity != Activity::kStopped;
  const Activity activity = is_blip ? Activity::kUnknown : reading.activity;
  if (activity == Activity::kWorking) working_ns_ = now;
  if (activity == Activity::kBusy) busy_ns_ = now;
  status_.page_blocked = reading.page_blocked;
  // One operator may run for long without a sign of work, and the longer the step has been, the longer it may.
  const bool still_works =
      status_.since_ns != 0 && IsRecent(busy_ns_, now) && now - working_ns_ <= working_ns_ - status_.since_ns;
  // A loop that runs is in no step, however much CPU its polling takes.
  status_.activity = activity == Activity::kStopped              ? Activity::kStopped
                     : IsRecent(working_ns_, now) || still_works ? Activity::kWorking
                     : LoopRuns(now)                             ? Activity::kNone
                     : IsRecent(busy_ns_, now)                   ? Activity::kBusy
                                                                 : activity;
}

void StallDetector::TrackWait(const SchedulerReading& reading, bool moved, Nanos now) {
  const bool is_stopped = status_.activity == Activity::kStopped;
  const Nanos earliest = std::max(progress_ns_, forgiven_ns_);
  double connected = 0;
  Nanos began = now;
  for (const Connection& connection : reading.connections) {
    const Nanos asked_ns = now - connection.quiet_for;
    // A connection that other requests have overtaken holds no request for the model.
    const bool is_request = reading.is_rank ? LoopHalted(reading, now) && AwaitsAnswer(connection)
                                            : AwaitsAnswer(connection) && asked_ns >= progress_ns_ - kSourceSkew;
    if (moved || !(is_request || (is_stopped && connection.quiet_for >= kQuickAnswer))) continue;
    ++connected;
    if (is_request && !reading.is_rank) began = std::min(began, std::max(asked_ns, earliest));
  }
  status_.running = gauges_are_stale_ ? 0 : reading.running;
  status_.waiting = gauges_are_stale_ ? 0 : reading.waiting;
  const double held = status_.running + status_.waiting;
  const double arrived = moved || heartbeat_ns_ == now ? 0 : reading.arrivals - arrivals_taken_;
  status_.unseen = std::max({0.0, arrived, connected - held});

  const bool has_requests = held + status_.unseen > 0;
  if (moved || !has_requests) extra_time_ = 0;
  if (moved || !has_requests || status_.since_ns == 0) status_.since_ns = has_requests ? began : 0;
  status_.length = has_requests ? now - status_.since_ns : 0;
  const bool all_just_ended = held > 0 && recent_ended_.back() - recent_ended_.front() >= held;
  if (reading.heartbeats.empty() && all_just_ended && status_.length < 2 * kSecond) extra_time_ = reading.gauge_lag;
}

bool StallDetector::LoopRuns(Nanos now) const { return heartbeat_ns_ != 0 && now - heartbeat_ns_ <= kSourceSkew; }

bool StallDetector::LoopHalted(const SchedulerReading& reading, Nanos now) const {
  return !reading.heartbeats.empty() && !LoopRuns(now);
}

bool StallDetector::NobodyWaits(const SchedulerReading& reading, Nanos now) const {
  if (status_.activity == Activity::kStopped || LoopHalted(reading, now) || IsRecent(client_ns_, now)) return false;
  if (connections_score_ > 0) return true;
  // Without connections to go by: a scheduler that is free would be making tokens for any running request, and one
  // whose count has not grown with an arrival has leaked that count.
  return (reading.answers && status_.running > 0) ||
         (LoopRuns(now) && backlog_grew_ns_ < status_.since_ns - 2 * kSourceSkew);
}

// A request can wait for its first token while nothing here computes: for an image, an adapter, or another server's
// prefill. A reply that has begun never does.
bool StallDetector::MayBeOneSlowStart() const {
  return status_.running > 0 ? !was_decoding_ : status_.waiting + status_.unseen < kSeveralRequests;
}

StallDetector::Phase StallDetector::Judge(const SchedulerReading& reading, Nanos now) const {
  // A lone connection or log line may be no request at all, and no traffic would come to prove /ready wrong.
  const bool requests_are_sure =
      status_.running + status_.waiting > 0 || status_.unseen >= kSeveralRequests || LoopHalted(reading, now);
  const auto stalled_after = [&](int limit, Phase before) {
    return requests_are_sure && status_.length >= limit * threshold_ ? Phase::kStalled : before;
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

}  // namespace stepscope::observer
