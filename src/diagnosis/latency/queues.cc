#include "diagnosis/latency/queues.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>

#include "base/core/numbers.h"
#include "diagnosis/rules/limits.h"
#include "diagnosis/rules/stretch_builder.h"
#include "knowledge/engines/remedy_traits.h"

namespace stepscope::latency {
namespace {

using deployment::Server, findings::Kind, requests::kNoCount, requests::kNoTime, requests::Request, rules::Stretch;

// A request begins or ends to run or to wait.
struct Change {
  Nanos time;
  RequestIndex request;
  std::int8_t running, waiting;
};

// A time in which requests waited without a break. The cached tokens of running requests may be one shared prefix or
// each request's own, so it is measured twice: with none of them in the KV cache's usage, and with all.
struct Episode {
  Period period;
  std::array<Stretch, 2> stretches;
  std::int64_t arrivals = 0;
  Nanos fully_reserved = 0;  // In this time, the running requests' final lengths left no room for another like them.
};

std::vector<Change> ChangesOf(const Activity& activity) {
  const requests::Table& table = activity.table();
  std::vector<Change> changes;
  const auto add_wait = [&](RequestIndex index, Period period, std::int8_t running) {
    changes.push_back({period.start, index, static_cast<std::int8_t>(-running), 1});
    changes.push_back({period.end, index, running, -1});
  };
  for (RequestIndex i = 0; i < table.requests.size(); ++i) {
    if (const Period wait = WaitOf(activity, i); wait.length() >= activity.pace().noticeable()) add_wait(i, wait, 0);
    for (const requests::Pause& pause : table.PausesOf(table.requests[i])) {
      if (activity.WasPreemptedIn(table.requests[i], pause)) add_wait(i, {pause.start, pause.end()}, 1);
    }
  }
  if (changes.empty()) return changes;
  changes.reserve(changes.size() + 2 * table.requests.size());
  for (RequestIndex i = 0; i < table.requests.size(); ++i) {
    changes.push_back({activity.PrefillOf(i).start, i, 1, 0});
    changes.push_back({table.requests[i].end, i, -1, 0});
  }
  std::ranges::sort(changes, {}, &Change::time);
  return changes;
}

// Follows the changes as a scraper would follow a server, and feeds its readings to the rules' own builder.
class GaugeReader {
 public:
  GaugeReader(const Activity& activity, const Server& server)
      : activity_(activity),
        server_(server),
        block_(std::max(1, ParseNumber<int>(server.settings.Setting("kv_block_tokens")).value_or(1))) {}

  // Calls `on_episode` at the end of each.
  void Read(const auto& on_episode) {
    for (const Change& change : ChangesOf(activity_)) {
      // The rules believe in a refusal only from a queue's second reading, and a whole queue may pass without a change.
      // One waiting request is too little evidence for that, unless there is no room for it.
      const bool is_unread = waiting_ >= (IsFullyReserved() ? 1 : 2) && window_.start == episode_.period.start;
      if (is_unread && change.time - now_ >= activity_.pace().harmful()) AdvanceTo(now_ + shortest_reading());
      AdvanceTo(change.time);
      if (change.running != 0) Run(change.request, change.running);
      if (change.waiting == 0) continue;
      if (waiting_ == 0) {
        episode_ = {{now_, now_}};
        window_ = {now_};
      }
      waiting_ += change.waiting;
      episode_.arrivals += change.waiting > 0 && change.running == 0;
      if (waiting_ > 0) continue;
      TakeReading();
      episode_.period.end = now_;
      if (episode_.period.length() >= activity_.pace().harmful()) on_episode(episode_);
    }
  }

  // Returns the highest reading so far, whether or not anything waited.
  double most_running() const { return most_running_; }

 private:
  // Integrals over the time since the last reading, in nanoseconds.
  struct Window {
    Nanos start = 0;
    double running = 0, waiting = 0, tokens = 0, cached = 0;
  };

  // One request's end and the next one's start are timed separately, so the count can be wrong for a moment.
  Nanos shortest_reading() const { return 2 * activity_.pace().step; }
  double capacity() const {
    return static_cast<double>(server_.limits.kv_tokens.value_or(0)) * server_.limits.schedulers;
  }

  bool IsFullyReserved() const {
    constexpr double kLeastReserved = 0.6;
    return capacity() > 0 && final_tokens_ >= kLeastReserved * capacity() &&
           final_tokens_ + final_tokens_ / std::max(1, running_) >= capacity();
  }

  void AdvanceTo(Nanos time) {
    const auto length = static_cast<double>(time - now_);
    if (time - now_ >= shortest_reading()) most_running_ = std::max<double>(most_running_, running_);
    if (waiting_ > 0) {
      window_.running += running_ * length;
      window_.waiting += waiting_ * length;
      window_.tokens += (tokens_ + growth_ * length / 2) * length;
      window_.cached += cached_ * length;
      if (IsFullyReserved()) episode_.fully_reserved += time - now_;
    }
    tokens_ += growth_ * length;
    now_ = time;
    if (waiting_ > 0 && now_ - window_.start >= shortest_reading()) TakeReading();
  }

  // A request's tokens are taken to grow evenly from its admission to its end.
  void Run(RequestIndex index, int sign) {
    const Request& request = activity_.table().requests[index];
    const Period stay{activity_.PrefillOf(index).start, request.end};
    const auto in_blocks = [&](double tokens) { return std::ceil(tokens / block_) * block_; };
    const double cached = request.cached_tokens != kNoCount ? request.cached_tokens : request.reusable_tokens;
    const double first = in_blocks(request.input_tokens + 1.0);
    const double last = in_blocks(1.0 * request.input_tokens + std::max(1, request.output_tokens));
    const double growth = (last - first) / static_cast<double>(std::max(kMillisecond, stay.length()));
    has_lengths_ &= request.input_tokens != kNoCount;
    running_ += sign;
    tokens_ += sign * (first + growth * static_cast<double>(now_ - stay.start));
    growth_ += sign * growth;
    cached_ += sign * cached;
    final_tokens_ += sign * (last - cached);
    if (running_ == 0) tokens_ = growth_ = 0;  // Rounding errors would otherwise add up.
  }

  void TakeReading() {
    const Period period{window_.start, now_};
    const Window window = std::exchange(window_, {now_});
    // The time that long prompts took says nothing about a limit, and has a finding of its own.
    if (period.length() < activity_.pace().step || 2 * activity_.long_prefills().Within(period) > period.length())
      return;
    const auto length = static_cast<double>(period.length());
    sample_.time_ns = now_ + kSecond;
    sample_.length = period.length();
    sample_.decode_only = 2 * activity_.prefills().Within(period) <= period.length();
    sample_.vitals.input_tokens = sample_.decode_only ? 0 : 1;
    sample_.vitals.running = std::round(window.running / length);
    sample_.vitals.waiting = std::max(1.0, std::round(window.waiting / length));
    most_running_ = std::max(most_running_, *sample_.vitals.running);
    for (std::size_t with_cached = 0; with_cached < 2; ++with_cached) {
      const double tokens = window.tokens - (with_cached == 1 ? 0 : window.cached);
      sample_.vitals.kv_cache_usage =
          capacity() > 0 && has_lengths_ ? std::optional(std::max(0.0, tokens) / length / capacity()) : std::nullopt;
      builders_[with_cached].Add(sample_, server_, episode_.stretches[with_cached]);
    }
  }

  const Activity& activity_;
  const Server& server_;
  double block_;
  Nanos now_ = 0;
  int running_ = 0, waiting_ = 0;
  double tokens_ = 0, cached_ = 0, final_tokens_ = 0, growth_ = 0, most_running_ = 0;
  bool has_lengths_ = true;
  Window window_;
  Episode episode_;
  vitals::Sample sample_;
  std::array<rules::StretchBuilder, 2> builders_;
};

// No cache holds more than its size, so such an estimate counts shared tokens twice, or the model keeps only a window.
bool IsImpossible(const Stretch& stretch) { return stretch.kv_usage.max() > 1.1; }

// Returns nothing if the requests only waited for their turn to be prefilled.
std::optional<Kind> JudgeQueue(const Stretch& stretch, const Server& server, bool outgrew_server) {
  using enum rules::QueueCause;
  const rules::QueueTotals& queue = stretch.queue;
  const bool knows_usage = stretch.kv_usage.known() && !IsImpossible(stretch);
  const bool was_refused = queue.refused >= 0.1 * queue.seconds;
  switch (rules::FindQueueCause(stretch, server)) {
    case kNoQueue:
      return std::nullopt;
    case kKvCache:
      return knows_usage ? Kind::kKvCapacity : Kind::kQueueing;
    case kRequestLimit:
      // A server that prefills without a break also keeps a level, as does one whose cache is full.
      return server.limits.max_running || (was_refused && knows_usage) ? Kind::kRequestLimit : Kind::kQueueing;
    case kNotKnown:
      if (was_refused) return Kind::kQueueing;
      return outgrew_server ? std::optional(Kind::kQueueing) : std::nullopt;
    case kPrefill:
      if (outgrew_server || rules::FindCapacityLimits(stretch, server) == std::vector{Kind::kOverload})
        return Kind::kOverload;
  }
  return std::nullopt;
}

// A log shows only the tokens in use. The requests also show what an engine that reserves room had to keep for them.
bool WaitsForReservedRoom(const Episode& episode, const Server& server) {
  const Stretch& stretch = episode.stretches.front();
  return server.engine != nullptr && server.engine->remedies.reserves_output && stretch.kv_usage.known() &&
         !IsImpossible(stretch) && 2 * episode.fully_reserved >= episode.period.length() &&
         2 * (stretch.queue.refused + stretch.queue.full_cache) >= stretch.queue.seconds;
}

// Returns whether the scheduler's own figures leave room for waits that only the client saw.
bool MetricsAllowQueue(const Activity& activity) {
  const requests::Table& table = activity.table();
  if (!table.totals.mean_queue_seconds) return true;
  double unconfirmed = 0;
  for (RequestIndex i = 0; i < table.requests.size(); ++i) {
    if (table.requests[i].queued == kNoTime && table.requests[i].dispatched == kNoTime)
      unconfirmed += Share(activity.decoding().Within(WaitOf(activity, i)), kSecond);
  }
  return *table.totals.mean_queue_seconds * static_cast<double>(table.requests.size()) >= 0.25 * unconfirmed;
}

}  // namespace

Period WaitOf(const Activity& activity, RequestIndex index) {
  const Request& request = activity.table().requests[index];
  const Nanos start = std::max({request.sent, request.received, request.dispatched, request.queued});
  return {start, std::max(start, activity.PrefillOf(index).start)};
}

bool HasOtherClients(const requests::Table& table) {
  return table.totals.served > 1.1 * static_cast<double>(std::ssize(table.requests) + table.totals.failed) + 2;
}

std::vector<Queue> FindQueues(const Activity& activity, const Server& server) {
  const requests::Table& table = activity.table();
  if (!MetricsAllowQueue(activity)) return {};
  const bool sees_whole_batch = !HasOtherClients(table) && server.role.value_or(deployment::ServerRole::kUnified) ==
                                                               deployment::ServerRole::kUnified;
  std::vector<Queue> queues;
  GaugeReader reader(activity, server);
  reader.Read([&](Episode& episode) {
    const bool outgrew_server = table.totals.backlog_grew && 2 * episode.arrivals >= std::ssize(table.requests);
    // A level is no limit if more requests ran at another time.
    for (Stretch& stretch : episode.stretches) stretch.running.Add(reader.most_running(), 0);
    const auto& [least, most] = episode.stretches;
    std::optional<Kind> kind = JudgeQueue(least, server, outgrew_server);
    const bool differs = !IsImpossible(most) && JudgeQueue(most, server, outgrew_server) != kind;
    if (differs) kind = Kind::kQueueing;
    if (kind == Kind::kQueueing && WaitsForReservedRoom(episode, server)) kind = Kind::kKvCapacity;
    if (kind && !sees_whole_batch) kind = Kind::kQueueing;
    if (!kind) return;
    auto queue = std::ranges::find(queues, *kind, &Queue::kind);
    if (queue == queues.end()) queue = queues.insert(queue, {*kind});
    Stretch& shown = episode.stretches.front();
    if (IsImpossible(shown)) shown.kv_usage = shown.queue.kv_usage = {};
    queue->stretch.Append(shown);
    queue->periods.Add(episode.period);
  });
  return queues;
}

}  // namespace stepscope::latency
