#include "diagnosis/latency/activity.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <queue>
#include <tuple>
#include <utility>

#include "base/core/statistics.h"
#include "diagnosis/rules/long_prefill_tracker.h"
#include "diagnosis/rules/long_prompts.h"

namespace stepscope::latency {

using deployment::ServerRole, requests::kNoCount, requests::kNoTime, requests::Request;

Activity::Activity(const requests::Table& table, const deployment::Server& server)
    : table_(table),
      pace_(MeasurePace(table)),
      has_one_scheduler_(server.engine != nullptr && server.limits.schedulers == 1 &&
                         server.role != ServerRole::kRouter),
      is_long_(table.requests.size()) {
  if (table.from_client) FindDecoding();
  FindPrefills(server.role != ServerRole::kDecode);
  KeepBlockers(FindLargestPrefills(), server.limits);
}

void Activity::FindDecoding() {
  std::vector<Period> periods;
  periods.reserve(table_.requests.size() + table_.pauses.size());
  for (const Request& request : table_.requests) {
    if (request.first_token == kNoTime || request.longest_gap == kNoTime || pace_.WasSlowThroughout(request)) continue;
    Nanos start = request.first_token;
    const auto add_until = [&](Nanos end) {
      if (end - start >= pace_.step / 4) periods.push_back({start, end});
    };
    for (const requests::Pause& pause : table_.PausesOf(request)) {
      if (!pace_.IsPause(request, pause)) continue;
      add_until(pause.start);
      start = pause.end();
    }
    add_until(request.end);
  }
  std::ranges::sort(periods, {}, &Period::start);
  for (const Period period : periods) decoding_.Add(period);
}

void Activity::FindPrefills(bool runs_prefills) {
  prefill_of_.reserve(table_.requests.size());
  Periods first_tokens;  // Of the requests that were sent earlier, without those that overtook others.
  for (const Request& request : table_.requests) {
    Period& prefill = prefill_of_.emplace_back(Period{request.sent, request.sent});
    if (request.scheduled != kNoTime) {
      const Nanos end = request.prefilled != kNoTime ? request.prefilled : request.first_token;
      prefill = {request.scheduled, runs_prefills ? std::max(request.scheduled, end) : request.scheduled};
    } else if (table_.from_client && request.first_token != kNoTime && runs_prefills) {
      // A prefill began after the last sign of other work. What came within a step of its end belongs to its own pass.
      const Nanos before_end = request.first_token - pace_.step;
      const Nanos start = decoding_.LatestUpTo(before_end, request.sent);
      prefill = {first_tokens.LatestUpTo(before_end, start), request.first_token};
    }
    if (request.first_token != kNoTime) first_tokens.Add({request.first_token - 1, request.first_token});
  }
}

std::vector<Nanos> Activity::FindLargestPrefills() {
  struct Pass {
    Period period;
    int work;
    RequestIndex request;
  };
  std::vector<Pass> passes;
  passes.reserve(prefill_of_.size());
  for (RequestIndex i = 0; i < prefill_of_.size(); ++i) {
    if (prefill_of_[i].length() > 0) passes.push_back({prefill_of_[i], WorkOf(table_.requests[i]), i});
  }
  std::ranges::sort(passes, {}, [](const Pass& pass) { return pass.period.start; });

  // An ended pass leaves `largest` only when it comes to the top.
  std::priority_queue<std::tuple<int, RequestIndex, Nanos>> largest;
  std::priority_queue<std::pair<Nanos, int>, std::vector<std::pair<Nanos, int>>, std::greater<>> endings;
  std::vector<Nanos> own_times(prefill_of_.size());
  std::int64_t all_work = 0;
  Nanos now = 0;
  for (auto next = passes.begin(); next != passes.end() || !endings.empty();) {
    const bool starts = next != passes.end() && (endings.empty() || next->period.start < endings.top().first);
    const Period period{now, starts ? next->period.start : endings.top().first};
    while (!largest.empty() && std::get<Nanos>(largest.top()) <= now) largest.pop();
    if (!largest.empty() && period.length() > 0) {
      const auto [work, request, end] = largest.top();
      own_times[request] += Scaled(period.length(), Share(work, all_work));
      if (!blockers_.empty() && blockers_.back().request == request && blockers_.back().period.end == now) {
        blockers_.back().period.end = period.end;
      } else {
        blockers_.push_back({period, request});
      }
    }
    now = period.end;
    if (starts) {
      prefills_.Add(next->period);
      largest.emplace(next->work, next->request, next->period.end);
      endings.emplace(next->period.end, next->work);
      all_work += next++->work;
    } else {
      all_work -= endings.top().second;
      endings.pop();
    }
  }
  return own_times;
}

void Activity::KeepBlockers(const std::vector<Nanos>& own_times, const deployment::Limits& limits) {
  // Attention makes each token of a long prompt dearer, but a short prompt has a fixed cost that it lacks.
  constexpr double kMostTimesUsualRate = 4, kLeastShareOfPass = 0.6;
  double log_work = 0;
  std::vector<double> rates;
  for (RequestIndex i = 0; i < prefill_of_.size(); ++i) {
    const Request& request = table_.requests[i];
    log_work += std::log(WorkOf(request));
    if (request.scheduled == kNoTime) rates.push_back(Share(prefill_of_[i].length(), WorkOf(request)));
  }
  const double typical_work = std::exp(log_work / std::max(1.0, static_cast<double>(prefill_of_.size())));
  const double usual_rate = Median(std::move(rates));

  for (Blocker& blocker : blockers_) {
    const Request& request = table_.requests[blocker.request];
    const Nanos own_time = own_times[blocker.request];
    // An inferred prefill may hide something else that stopped the server.
    const bool is_plausible =
        request.scheduled != kNoTime || Share(own_time, WorkOf(request)) <= kMostTimesUsualRate * usual_rate;
    const bool is_slow = Share(own_time, kSecond) >= rules::kLongPrefillSeconds;
    blocker.is_long = own_time >= pace_.harmful() && is_plausible &&
                      (rules::IsUnusualPrompt(WorkOf(request), typical_work) ||
                       (is_slow && rules::FillsChunk(WorkOf(request), limits)));
    is_long_[blocker.request] = blocker.is_long;
    if (blocker.is_long) long_prefills_.Add(blocker.period);
  }
  std::erase_if(blockers_, [&](const Blocker& blocker) {
    const Nanos own_time = own_times[blocker.request];
    const bool ran_alone = Share(own_time, prefill_of_[blocker.request].length()) >= kLeastShareOfPass;
    const bool is_timed = table_.requests[blocker.request].scheduled != kNoTime;
    return !blocker.is_long && !(is_timed && ran_alone && own_time >= pace_.harmful());
  });
  blockers_.shrink_to_fit();
}

std::span<const Blocker> Activity::BlockersIn(Period period) const {
  const auto first =
      std::ranges::partition_point(blockers_, [&](const Blocker& b) { return b.period.end <= period.start; });
  return {first,
          std::partition_point(first, blockers_.end(), [&](const Blocker& b) { return b.period.start < period.end; })};
}

bool Activity::WasPreemptedIn(const Request& request, const requests::Pause& pause) const {
  // vLLM only counts preemptions. A request that stops while the others in its batch go on is one of them.
  const bool may_be = request.preemptions > 0 ||
                      (request.preemptions == kNoCount && table_.totals.preemptions > 0 && has_one_scheduler_);
  return may_be && pace_.IsPause(request, pause) &&
         decoding_.Within({pause.start, pause.end()}) >= 2 * pace_.UsualGap(request) + pace_.noticeable() / 2;
}

}  // namespace stepscope::latency
