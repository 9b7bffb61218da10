#include "diagnosis/latency/causes.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "diagnosis/latency/tail.h"
#include "diagnosis/rules/describe.h"
#include "diagnosis/rules/limits.h"
#include "diagnosis/rules/wording.h"

namespace stepscope::latency {
namespace {

using findings::Finding, findings::Kind, requests::kNoCount, requests::kNoTime, requests::Request, rules::Stretch;

// A cause that harms fewer than this share of the requests does not reach the 99th percentile.
constexpr double kLeastHarmed = 0.01;

double LostTokens(const Request& request, const requests::LoadTotals& totals, double reusable_share) {
  if (request.cached_tokens != kNoCount) return std::max(0, request.reusable_tokens - request.cached_tokens);
  if (!totals.cached_share || reusable_share <= 0) return 0;
  return request.reusable_tokens * std::max(0.0, 1 - *totals.cached_share / reusable_share);
}

// Returns the request's longest gap between tokens if each span had been shorter by what `saved` returns for it.
Nanos LongestGapWithout(const Activity& activity, const Request& request, const Split& split, const auto& saved) {
  const auto pauses = activity.table().PausesOf(request);
  Nanos longest = std::min(request.longest_gap, activity.pace().UsualGap(request));
  auto span = split.spans.begin();
  for (const requests::Pause& pause : pauses) {
    Nanos length = pause.length;
    for (; span != split.spans.end() && span->start < pause.end(); ++span) {
      if (span->start >= pause.start) length -= saved(*span);
    }
    longest = std::max(longest, length);
  }
  return longest;
}

}  // namespace

Causes::Causes(const Splitter& splitter, const deployment::Server& server)
    : splitter_(splitter), activity_(splitter.activity()), server_(server) {
  const requests::Table& table = activity_.table();
  double output_tokens = 0;
  for (const Request& request : table.requests) {
    input_tokens_ += std::max(0, request.input_tokens);
    output_tokens += std::max(0, request.output_tokens);
    reusable_tokens_ += request.reusable_tokens;
    preemptions_ += std::max(0, request.preemptions);
  }
  preemptions_ = std::max(preemptions_, table.totals.preemptions.value_or(0));
  if (input_tokens_ == 0 || reusable_tokens_ < 0.1 * input_tokens_) return;
  for (const Request& request : table.requests)
    lost_tokens_ += LostTokens(request, table.totals, reusable_tokens_ / input_tokens_);
  // A miss has other causes too, so the cache must be known to have run out. With several, routing may be the cause.
  const std::optional<std::int64_t>& capacity = server.limits.kv_tokens;
  const bool ran_out = capacity && !HasOtherClients(table)
                           ? input_tokens_ - reusable_tokens_ + output_tokens >= 0.9 * static_cast<double>(*capacity)
                           : table.totals.evicted_tokens > 0;
  evicts_prefixes_ = lost_tokens_ >= 0.4 * reusable_tokens_ && ran_out && activity_.has_one_scheduler() &&
                     !deployment::HasNoPrefixCache(server.settings);
}

void Causes::Add(RequestIndex index, const Split& split) {
  const requests::Table& table = activity_.table();
  const Request& request = table.requests[index];
  const Nanos harmful = activity_.pace().harmful();
  const Queue* queue = splitter_.QueueOf(index);
  const bool is_overloaded = queue != nullptr && queue->kind == Kind::kOverload;
  AddLongPrompts(index, split, !is_overloaded);

  Nanos wait = 0;
  if (queue != nullptr) {
    const Period period = WaitOf(activity_, index);
    for (const Span& span : split.spans) {
      if (is_overloaded || span.part != Part::kBehindPrefill) wait += period.Within({span.start, span.end()}).length();
    }
  }
  // Prefill that repeats evicted work is not useful work, so it is no overload.
  Nanos evicted = is_overloaded && evicts_prefixes_ ? std::exchange(wait, 0) : 0;
  if (evicts_prefixes_) {
    const double lost = LostTokens(request, table.totals, reusable_tokens_ / input_tokens_);
    evicted += Scaled(activity_.PrefillOf(index).length(), std::min(1.0, lost / WorkOf(request)));
    if (evicted > 0) harms_[Kind::kCacheEviction].push_back({index, evicted, 0, request.longest_gap});
  }

  const Nanos preempted = split.parts[Part::kPreempted];
  if (preempted > 0 || request.preemptions > 0) {
    const bool waited_too = queue != nullptr && queue->kind == Kind::kKvCapacity;
    const auto saved = [](const Span& span) { return span.part == Part::kPreempted ? span.length : 0; };
    harms_[Kind::kKvCapacity].push_back({index, waited_too ? std::exchange(wait, 0) : 0, preempted,
                                         LongestGapWithout(activity_, request, split, saved)});
  }
  if (wait >= harmful) harms_[queue->kind].push_back({index, wait, 0, request.longest_gap});
}

void Causes::AddLongPrompts(RequestIndex index, const Split& split, bool counts_wait) {
  const Request& request = activity_.table().requests[index];
  const Nanos harmful = activity_.pace().harmful();
  const bool has_long_gap = request.longest_gap == kNoTime || request.longest_gap >= harmful;
  Harm harm{index};
  for (const Span& span : split.spans) {
    // Shorter chunks do not help a prompt that is itself long, nor a reply whose gaps are already short.
    const bool is_wait = span.part == Part::kBehindPrefill;
    if (is_wait ? !counts_wait || activity_.IsLongPrompt(index) : !has_long_gap || span.by_long_prompts < harmful)
      continue;
    (is_wait ? harm.before_first_token : harm.after_first_token) += span.by_long_prompts;
  }
  if (harm.before_first_token + harm.after_first_token < harmful) return;
  harm.longest_gap_without = LongestGapWithout(activity_, request, split, std::mem_fn(&Span::by_long_prompts));
  harms_[Kind::kLongPrefill].push_back(harm);
  for (const Span& span : split.spans) {
    if (span.by_long_prompts == 0) continue;
    if (span.culprit != kNobody) {
      long_culprits_.insert(span.culprit);
    } else if (long_culprits_.empty()) {
      for (const Blocker& blocker : activity_.BlockersIn({request.sent, request.end})) {
        if (blocker.is_long && blocker.request != index) long_culprits_.insert(blocker.request);
      }
    }
  }
}

bool Causes::IsWorthAFinding(Kind kind, const std::vector<Harm>& harms) const {
  const double least = kLeastHarmed * static_cast<double>(activity_.table().requests.size());
  return static_cast<double>(harms.size()) >= least || (kind == Kind::kKvCapacity && preemptions_ >= least);
}

Finding Causes::Describe(Kind kind) const {
  const auto queue = std::ranges::find(splitter_.queues(), kind, &Queue::kind);
  Stretch stretch = queue != splitter_.queues().end() ? queue->stretch : Stretch();
  if (kind == Kind::kCacheEviction) return DescribeEviction(stretch);
  if (kind == Kind::kKvCapacity && preemptions_ > 0) stretch.preemptions = preemptions_;
  if (kind == Kind::kLongPrefill) {
    double balance = 0;
    for (const Harm& harm : harms_.at(kind))
      balance += Share(harm.before_first_token - harm.after_first_token, kSecond);
    stretch.delays_first_tokens = balance > 0;
    for (const RequestIndex culprit : long_culprits_) {
      stretch.long_prefills.Add(Share(activity_.PrefillOf(culprit).length(), kSecond));
      stretch.longest_prompt = std::max<double>(stretch.longest_prompt, WorkOf(activity_.table().requests[culprit]));
    }
  }
  Finding finding = rules::DescribeLimit(kind, stretch, server_);
  if (stretch.kv_usage.known()) finding.evidence += " The cache's usage is estimated from the requests' lengths.";
  return finding;
}

// The requests show eviction directly, so the evidence differs from that of a log, and the remedy does not.
Finding Causes::DescribeEviction(const Stretch& stretch) const {
  Finding finding = rules::DescribeLimit(Kind::kCacheEviction, stretch, server_);
  finding.evidence = fmt::format(
      "{} of the input tokens repeated a prefix that the server had already computed, but {} of those were "
      "computed again.",
      rules::Percent(reusable_tokens_ / input_tokens_), rules::Percent(lost_tokens_ / reusable_tokens_));
  if (server_.limits.kv_tokens)
    finding.evidence += fmt::format(" The KV cache holds {}, and the prompts have about {:.0f} distinct ones.",
                                    FormatCount(*server_.limits.kv_tokens, "token"), input_tokens_ - reusable_tokens_);
  return finding;
}

void Causes::AddHarm(const std::vector<Harm>& harms, Finding& finding) const {
  if (harms.empty()) return;
  const requests::Table& table = activity_.table();
  finding.requests = std::ssize(harms);
  if (table.start_ns > 0) finding.since_ns = table.start_ns + table.requests[harms.front().request].sent;
  const auto bound = [&](Nanos Harm::*harm, const auto& measure, const auto& without) {
    std::optional<findings::TailBound> result;
    if (std::ranges::all_of(harms, [&](const Harm& each) { return each.*harm == 0; })) return result;
    auto next = harms.begin();
    const std::optional<Nanos> at_best = TailOf(table, [&](const Request& request) {
      const bool is_harmed = next != harms.end() && &table.requests[next->request] == &request;
      const Harm* of_request = is_harmed ? &*next++ : nullptr;
      const std::optional<Nanos> time = measure(request);
      return time && of_request != nullptr ? without(*time, *of_request) : time;
    });
    if (at_best) result = {TailOf(table, measure).value_or(0), *at_best};
    return result;
  };
  finding.ttft_bound = bound(&Harm::before_first_token, std::mem_fn(&Request::ttft),
                             [](Nanos ttft, const Harm& harm) { return ttft - harm.before_first_token; });
  finding.gap_bound = bound(&Harm::after_first_token, LongestGapOf,
                            [](Nanos gap, const Harm& harm) { return std::min(gap, harm.longest_gap_without); });
}

std::vector<Finding> Causes::Findings() const {
  std::vector<std::pair<double, Finding>> ranked;
  const auto add = [&](Kind kind, const std::vector<Harm>& harms) {
    if (!IsWorthAFinding(kind, harms)) return;
    double cost = 0;
    for (const Harm& harm : harms) cost += Share(harm.before_first_token + harm.after_first_token, kSecond);
    AddHarm(harms, ranked.emplace_back(cost, Describe(kind)).second);
  };
  for (const auto& [kind, harms] : harms_) add(kind, harms);
  if (preemptions_ > 0 && !harms_.contains(Kind::kKvCapacity)) add(Kind::kKvCapacity, {});
  // A known cause may also be behind an unexplained wait, and then comes first. Long prompts are not, since their time
  // is no part of that wait.
  const bool may_be_explained = std::ranges::any_of(ranked, [](const auto& entry) {
    return entry.second.kind != Kind::kQueueing && entry.second.kind != Kind::kLongPrefill;
  });
  std::ranges::stable_sort(ranked, {}, [&](const auto& entry) {
    return std::pair(may_be_explained && entry.second.kind == Kind::kQueueing, -entry.first);
  });
  std::vector<Finding> findings;
  findings.reserve(ranked.size());
  for (auto& [cost, finding] : ranked) findings.push_back(std::move(finding));
  return findings;
}

}  // namespace stepscope::latency
