#include "diagnosis/logs/batch_tracker.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <utility>

#include "base/core/numbers.h"

namespace stepscope::logs {
namespace {

using deployment::ServerRole;
using enum Figure;

constexpr double kMaxRanks = 512, kMaxLineSeconds = 1e6, kSmallestRefilledBatch = 8;

Nanos TimeOfTokens(double tokens, double rate) {
  return static_cast<Nanos>(std::min(rate > 0 ? tokens / rate : 0, kMaxLineSeconds) * 1e9);
}

std::optional<double> PositiveSetting(const deployment::Server& server, const std::string& key) {
  const std::optional<int> value = ParseNumber<int>(server.settings.Value(key));
  return value > 0 ? std::optional<double>(*value) : std::nullopt;
}

}  // namespace

BatchTracker::BatchTracker(const engines::LogTraits& traits, SampleWriter& writer) : writer_(writer) {
  const deployment::Server& server = writer.server();
  const std::optional<double> steps = PositiveSetting(server, traits.steps_per_line_key);
  steps_are_set_ = steps.has_value();
  steps_per_line_ = steps.value_or(steps_per_line_);
  ranks_in_lockstep_ = !server.settings.Matches(traits.independent_ranks);
  draft_length_ = PositiveSetting(server, traits.draft_steps_key);
  if (const auto tokens = PositiveSetting(server, traits.draft_tokens_key); tokens > 1 && !draft_length_)
    draft_length_ = *tokens - 1;
}

Nanos BatchTracker::Add(const LoadLine& line) {
  const Figures& figures = line.figures;
  deployment::Server& server = writer_.server();
  const auto index = static_cast<std::size_t>(std::min(figures[kRank], kMaxRanks - 1));
  if (index >= ranks_.size()) {
    ranks_.resize(index + 1);
    server.limits.schedulers = std::max(server.limits.schedulers, static_cast<int>(index + 1));
  }
  Rank& rank = ranks_[index];
  if (line.process != rank.process) {
    if (rank.logged_ns != 0 && line.time - rank.logged_ns < kShortestSilence) return line.time;
    rank.process = line.process;
  }
  if (figures.Has(kInCpuGraph)) server.on_cpu = true;
  if (figures.Has(kReceiving)) server.role = ServerRole::kDecode;
  if (figures.Has(kSending)) server.role = ServerRole::kPrefill;
  if (line.time == 0 && latest_ns_ == 0) latest_ns_ = kMadeUpStart;

  vitals::Sample sample;
  writer_.MoveEventsTo(sample);
  if (line.kind == LineKind::kPrefill) {
    AddPrefill(line, rank, sample);
  } else if (!AddDecode(line, rank, sample)) {
    return line.time;
  }
  output_ += *sample.vitals.output_tokens;
  // The ranks take turns to log, so the first seconds do not show which of them have room.
  if (first_ns_ == 0) first_ns_ = sample.time_ns;
  if (ranks_.size() > 1 && !sample.waits_for_peer && sample.time_ns - first_ns_ > 10 * kSecond)
    balance_.Add(loads_, Share(std::min(sample.time_ns - latest_ns_, kShortestSilence), kSecond));
  rank.logged_ns = latest_ns_ = sample.time_ns;
  writer_.Write(sample);
  return line.time;
}

void BatchTracker::AddPrefill(const LoadLine& line, Rank& rank, vitals::Sample& sample) {
  constexpr double kMaxProbeTokens = 8, kFewestUnpaired = 8, kSmallestChunk = 2048, kLargestPage = 256;
  const Figures& figures = line.figures;
  const double tokens = figures[kNewTokens], running = figures[kRunning];
  // The rate covers the time since the rank's previous prefill line.
  const Nanos since_prefill = TimeOfTokens(tokens, figures[kInputRate]);
  const Nanos measured = since_prefill > 0 && rank.prefill_ns > 0 ? rank.prefill_ns + since_prefill : 0;
  const Nanos earliest = std::max(measured, latest_ns_ + kMillisecond);
  sample.time_ns = line.time == 0 ? std::min(earliest, latest_ns_ + kSecond)
                                  : std::max(latest_ns_, std::clamp(earliest, line.time, line.time + line.resolution));
  const Nanos gap = sample.time_ns - latest_ns_;

  // Releases that log a pass before it runs still count the last request that ended as running.
  const bool is_stale = !figures.Has(kInputRate) && running == 1 && gap > 3 * usual_ + 2 * kSecond;
  const bool continues_prompt = rank.prompt_was_cut;
  const bool had_work = (running > 0 && !is_stale) || rank.waiting > 0 || continues_prompt;
  const double decoding = is_stale ? 0 : running, admitted = std::max(0.0, figures[kNewRequests] - continues_prompt);
  const std::optional<std::int64_t>& chunk = writer_.server().limits.prefill_tokens;
  rank.prompt_was_cut = chunk > 0 ? tokens >= *chunk - std::min(kLargestPage, *chunk / 16.0)
                                  : tokens >= kSmallestChunk && std::has_single_bit(static_cast<std::uint64_t>(tokens));
  rank.running = decoding + figures[kNewRequests];
  // A few requests are always in their handshake with a decode worker.
  rank.waits_for_peer = figures[kUnpaired] >= std::max({kFewestUnpaired, figures[kWaiting], 2 * figures[kNewRequests]});
  rank.waiting = figures[kWaiting] + (rank.waits_for_peer ? figures[kUnpaired] : 0);
  rank.usage = figures[kUsage];
  rank.state_usage = figures[kStateUsage];
  rank.admitted += figures[kNewRequests];
  rank.was_idle |= !had_work;
  rank.prompts = (had_work ? rank.prompts : 0) + tokens + figures[kCachedTokens];
  rank.prefill_ns = sample.time_ns;
  ++prefills_;
  const double elsewhere = SumRanks(rank, sample);

  const bool no_line_is_missing = measured > 0 && std::abs(measured - sample.time_ns) < gap / 2;
  const bool was_silent = decoding > 0 && rank.usage > 0 && no_line_is_missing && WriteSilenceBefore(sample);
  const bool was_busy = (had_work || elsewhere > 0) && gap <= std::max(kShortestSilence, 10 * usual_);
  // The log does not give the time of a pass on an idle server.
  if (!was_busy && !was_silent && !(continues_prompt && writer_.server().on_cpu))
    sample.length = std::min(kSecond, static_cast<Nanos>(tokens + 1) * kMillisecond);
  sample.prefill = {.requests = figures[kNewRequests],
                    .decoding = decoding + (ranks_in_lockstep_ ? elsewhere : 0),
                    .is_full = rank.prompt_was_cut};
  if (since_prefill > 0)
    sample.prefill->at_most = line.time == 0 ? since_prefill : std::min(since_prefill, gap + line.resolution);

  vitals::Vitals& now = sample.vitals;
  now.input_tokens = tokens + figures[kCachedTokens];
  now.cached_tokens = figures.Find(kCachedTokens);
  now.output_tokens = admitted;  // Each request's first token comes from its prefill.
  const bool is_health_check = !had_work && *now.input_tokens <= kMaxProbeTokens && rank.running == 1;
  sample.requests_held |= is_health_check && elsewhere == 0 && rank.waiting == 0;
}

bool BatchTracker::AddDecode(const LoadLine& line, Rank& rank, vitals::Sample& sample) {
  const Figures& figures = line.figures;
  const double batch = std::floor(figures[kRunning]), rate = figures[kOutputRate];
  if (batch == rank.batch && rate == rank.rate && figures[kTokens] == rank.tokens && rank.admitted == 0 &&
      line.time != 0 && line.time <= rank.logged_ns && !GrowthFits(figures, rank))
    return false;
  const bool same_requests = batch > 0 && batch == rank.batch && rank.admitted == 0 && GrowthFits(figures, rank);
  // On a decode worker, requests replace each other without a pause.
  const bool is_refilled = figures.Has(kReceiving) && batch == rank.batch && batch >= kSmallestRefilledBatch &&
                           figures[kReceiving] <= batch / 16 &&
                           std::abs(figures[kTokens] - rank.tokens) <= rank.tokens / 16;
  const double each = steps_per_line_ * std::max(1.0, figures[kAcceptLength]);
  const double before = rank.batch > 0 && !rank.was_idle ? rank.batch : batch;
  const double most = each * std::max(rank.batch + rank.admitted, 2 * std::max(batch, rank.batch));
  double estimate = each * (before + batch) / 2;
  if (const double own = figures[kTokens] - rank.prompts; rank.output.time() == 0 && rank.prompts > 0 && own > 0) {
    // Nothing corrects the first line's estimate. Its other steps were those of a warm-up, with one request.
    estimate = std::min(estimate, own + each - own / std::max(1.0, batch));
  }
  const double spread = 0.3 * std::abs(batch - before) + (rank.was_idle ? 0.3 * rank.admitted : 0) + 0.1 * batch;
  double tokens = estimate;
  bool lines_are_missing = false;
  const Nanos gap = line.time - rank.output.time();
  if (line.time == 0) {
    sample.time_ns = latest_ns_ + std::min(TimeOfTokens(estimate, rate), kShortestSilence) / std::ssize(ranks_);
  } else {
    lines_are_missing = rank.output.time() > 0 && (rate - 0.01) * Share(gap - line.resolution, kSecond) > 2 * most;
    if (lines_are_missing) {
      writer_.NoteMissingLines();
      rank.output = {};
    }
    tokens = std::min(most,
                      rank.output.Add({line.time, line.resolution, rate, estimate, same_requests ? 0 : each * spread}));
    sample.time_ns = std::max(latest_ns_, rank.output.time());
  }

  // Where prefills are logged, requests can only join a batch with one.
  const bool logs_prefills = prefills_ > 0 && writer_.server().role != ServerRole::kDecode;
  const bool was_busy =
      !lines_are_missing && (same_requests || (logs_prefills && (rank.admitted > 0 || batch <= rank.batch)));
  const bool only_decoded = rank.admitted == 0 && (!ranks_in_lockstep_ || prefills_ == rank.prefills_before);
  rank.running = rank.batch = batch;
  rank.waiting = figures[kWaiting] + figures[kAlsoWaiting];
  rank.usage = figures[kUsage];
  rank.state_usage = figures[kStateUsage];
  // A decode worker sets a prompt's room aside before the prefill worker computes it.
  const double set_aside = figures[kReceivingUsage] < rank.usage ? figures[kReceivingUsage] / rank.usage : 0;
  rank.waits_for_peer = set_aside > 0.5 && figures[kAlsoWaiting] > figures[kWaiting];
  rank.tokens = figures[kTokens];
  rank.rate = rate;
  rank.prefills_before = prefills_;
  rank.admitted = rank.prompts = 0;
  rank.was_idle = rank.prompt_was_cut = false;
  const double elsewhere = SumRanks(rank, sample);

  const Nanos duration = TimeOfTokens(estimate, rate);
  const bool was_silent = was_busy && WriteSilenceBefore(sample);
  if (latest_ns_ == 0 || (!was_busy && elsewhere == 0))
    sample.length = std::max(kMillisecond, std::min(duration, usual_ > 0 ? 2 * usual_ : 5 * kSecond));
  const bool fills_gap = line.time == 0 || gap <= duration + line.resolution;
  if ((same_requests || (is_refilled && fills_gap)) && only_decoded && rate > 0 && !lines_are_missing && !was_silent &&
      !sample.disturbed) {
    usual_ = duration;
    // With a pipeline, the rate adds up several batches, of which the line shows one.
    if (!figures.Has(kStage)) {
      sample.steps = {.batch = static_cast<std::int64_t>(batch),
                      .step = static_cast<Nanos>(static_cast<double>(duration) / steps_per_line_),
                      .context = (1 - set_aside) * rank.tokens / batch};
    }
  } else if (was_silent) {
    usual_ = std::min(2 * usual_, duration);  // If every line is this late, the steps have become slow.
  } else if (was_busy && usual_ == 0) {
    usual_ = std::min(duration, sample.time_ns - latest_ns_);
  }
  sample.decode_only = true;
  sample.vitals.output_tokens = tokens;
  if (figures.Has(kInGraph) && !writer_.server().on_cpu) sample.vitals.eager_share = 1 - figures[kInGraph];
  if (figures[kAcceptLength] >= 1) ReadDrafts(figures, sample.vitals);
  return true;
}

bool BatchTracker::GrowthFits(const Figures& figures, const Rank& rank) {
  constexpr std::uint64_t kLargestPage = 256;
  constexpr double kMaxDraftTokens = 16;
  if (!figures.Has(kTokens)) return true;
  // The cache grows by whole pages, whose size divides both counts. Drafts also take room for a moment.
  const auto both = static_cast<std::uint64_t>(figures[kTokens]) | static_cast<std::uint64_t>(rank.tokens);
  const double page = 1 << std::countr_zero(both | kLargestPage), accepted = std::max(1.0, figures[kAcceptLength]);
  const double growth = (figures[kTokens] - rank.tokens) / std::max(1.0, rank.batch);
  const double slack = page + (figures.Has(kAcceptLength) ? kMaxDraftTokens + 0.01 * steps_per_line_ : 0);
  if (std::abs(growth - steps_per_line_ * accepted) < slack) return growth >= 0;
  // Without the server's settings, the same growth twice in a row gives the number of steps for each line.
  const double steps = std::round(growth / accepted);
  if (steps_are_set_ || steps < 1 || page > 8 || steps != std::exchange(seen_steps_per_line_, steps)) return false;
  steps_per_line_ = steps;
  return true;
}

void BatchTracker::ReadDrafts(const Figures& figures, vitals::Vitals& vitals) {
  const double length = figures[kAcceptLength], share = figures[kAcceptShare];
  if (!draft_length_ && share > 0.1) {
    // Later releases leave the target model's own token out of the share. Usually one formula gives a whole number.
    const auto is_whole = [&](double draft) {
      return draft > 0.5 && std::abs(draft - std::round(draft)) <= 0.005 * (draft + 2) / share;
    };
    const double without = (length - 1) / share, with = length / share - 1;
    if (is_whole(without) != is_whole(with)) draft_length_ = std::round(is_whole(with) ? with : without);
  }
  vitals.accept_length = length;
  vitals.draft_length = draft_length_;
}

bool BatchTracker::WriteSilenceBefore(const vitals::Sample& sample) {
  const Nanos shortest = usual_ > 0 ? std::max(kShortestSilence, 10 * usual_) : 4 * kShortestSilence;
  const Nanos explained = sample.compiler_pause + sample.collector_pause;
  if (latest_ns_ == 0 || sample.time_ns - latest_ns_ - explained <= shortest || sample.requests_held) return false;
  writer_.WriteSilence(sample.time_ns - explained - std::max(usual_, kMillisecond));
  return true;
}

double BatchTracker::SumRanks(const Rank& logging, vitals::Sample& sample) {
  const Nanos overdue = std::max(3 * kSecond, usual_ > 0 ? 3 * usual_ : 10 * kSecond);
  double running = 0, waiting = 0, usage = 0, busiest = 0, for_peer = 0;
  loads_.clear();
  for (const Rank& rank : ranks_) {
    // A rank with a queue does not become idle without another line.
    if (&rank != &logging && sample.time_ns - rank.logged_ns > overdue + (rank.waiting > 0 ? kShortestSilence : 0))
      continue;
    loads_.push_back({.running = rank.running, .waiting = rank.waiting, .usage = rank.usage});
    running += rank.running;
    waiting += rank.waiting;
    usage = std::max(usage, rank.usage);
    sample.state_usage = std::max(sample.state_usage, rank.state_usage);
    if (rank.waits_for_peer) for_peer += rank.waiting;
    busiest = std::max(busiest, rank.running);
  }
  sample.waits_for_peer = for_peer > waiting / 2;
  sample.vitals.running = running;
  sample.vitals.waiting = waiting;
  sample.vitals.kv_cache_usage = std::min(1.0, usage);
  sample.vitals.busiest_running = busiest;
  return running - logging.running;
}

void BatchTracker::Finish(Nanos running_until) {
  balance_.Write(writer_);
  // On average, half of a line's steps come after the last line.
  double unlogged = 0;
  for (const Rank& rank : ranks_) unlogged += rank.running * steps_per_line_ / 2;
  if (unlogged > 0.01 * output_ && !writer_.starting() && writer_.server().role != ServerRole::kPrefill) {
    writer_.Note("output_lower_bound",
                 "The output tokens are estimated from the decode lines, and lack any steps after the last of them.");
  }
  if (writer_.waiting() > 0 && running_until - writer_.latest_ns() > 2 * kShortestSilence) {
    writer_.Note("ends_with_queue",
                 "The load lines stop while requests are waiting, although the log goes on. Either the clients gave up "
                 "or the server hung. A request to /health_generate would show which.");
  }
}

}  // namespace stepscope::logs
