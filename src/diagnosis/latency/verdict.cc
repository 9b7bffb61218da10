#include "diagnosis/latency/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/core/text.h"
#include "diagnosis/latency/tail.h"

namespace stepscope::latency {
namespace {

using findings::Kind, requests::kNoTime, requests::Request;

// Returns the time until the request's first token, or until its admission if only that is known.
Nanos TimeToStart(const Request& request) {
  return std::max({request.sent, request.scheduled, request.first_token}) - request.sent;
}

// The requests that lost most time in one part.
struct Group {
  std::vector<RequestIndex> requests;
  std::set<RequestIndex> culprits;
  std::int64_t with_culprit = 0;  // For these, the culprits account for most of the delay.
  Nanos stalled_less_waited = 0;  // The time for which prefills stopped their replies, less the wait for a first token.
  double seconds = 0, seconds_with_culprit = 0;
};

// Returns at most the slowest twentieth, or ten. The lower quartile is the standard, since a limit slows the median
// too.
std::vector<RequestIndex> FindSlow(const Splitter& splitter) {
  const Activity& activity = splitter.activity();
  const requests::Table& table = activity.table();
  const Nanos usual = TailOf(table, TimeToStart, 0.25).value_or(0), harmful = activity.pace().harmful();
  std::vector<std::pair<Nanos, RequestIndex>> slow;
  Split split;
  for (RequestIndex i = 0; i < table.requests.size(); ++i) {
    const Request& request = table.requests[i];
    Nanos stall = request.longest_gap == kNoTime ? 0 : request.longest_gap - activity.pace().UsualGap(request);
    if (request.longest_gap == kNoTime && !activity.BlockersIn({request.sent, request.end}).empty()) {
      splitter.Explain(i, split);
      for (const Span& span : split.spans) {
        if (span.part == Part::kStalledByPrefill && span.culprit != kNobody) stall = std::max(stall, span.length);
      }
    }
    const Nanos wait = TimeToStart(request) - usual, delay = std::max(wait >= usual ? wait : 0, stall);
    if (delay >= harmful) slow.emplace_back(delay, i);
  }
  const std::size_t count = std::min(slow.size(), std::max<std::size_t>(10, table.requests.size() / 20));
  std::ranges::nth_element(slow, slow.begin() + static_cast<std::ptrdiff_t>(count), std::greater());
  std::vector<RequestIndex> indices(count);
  for (std::size_t i = 0; i < count; ++i) indices[i] = slow[i].second;
  std::ranges::sort(indices);
  return indices;
}

// Returns the fifth of the other requests that is nearest to their median, or of all requests if all are slow.
std::vector<RequestIndex> FindTypical(const requests::Table& table, const std::vector<RequestIndex>& slow) {
  std::vector<std::pair<Nanos, RequestIndex>> others;
  for (RequestIndex i = 0; i < table.requests.size(); ++i) {
    if (slow.size() == table.requests.size() || !std::ranges::binary_search(slow, i))
      others.emplace_back(TimeToStart(table.requests[i]), i);
  }
  const auto first = others.begin() + std::ssize(others) * 2 / 5, last = others.end() - (first - others.begin());
  std::nth_element(others.begin(), first, others.end());
  std::nth_element(first, last, others.end());
  std::vector<RequestIndex> indices;
  for (auto each = first; each != last; ++each) indices.push_back(each->second);
  std::ranges::sort(indices);
  return indices;
}

Parts MeanParts(const Splitter& splitter, const std::vector<RequestIndex>& indices) {
  Parts mean;
  Split split;
  for (const RequestIndex index : indices) {
    splitter.Explain(index, split);
    for (const auto& [part, name] : kNamesOf<Part>) mean[part] += split.parts[part] / std::ssize(indices);
  }
  return mean;
}

// Waiting behind a prefill and being stalled by one have one cause, so they make one group.
std::map<Part, Group> GroupByDelay(const Splitter& splitter, const std::vector<RequestIndex>& slow) {
  std::map<Part, Group> groups;
  Split split;
  for (const RequestIndex index : slow) {
    splitter.Explain(index, split);
    Parts delays = split.parts;
    delays[Part::kBehindPrefill] += std::exchange(delays[Part::kStalledByPrefill], 0);
    delays[Part::kDecode] = 0;
    // An engine's lines may not tell a request's prefill from its decoding, and neither is a delay.
    if (splitter.activity().table().requests[index].first_token == kNoTime) delays[Part::kNotKnown] = 0;
    const auto part = static_cast<Part>(std::ranges::max_element(delays.times) - delays.times.begin());
    Group& group = groups[part];
    group.requests.push_back(index);
    group.seconds += Share(delays[part], kSecond);
    group.stalled_less_waited +=
        (split.parts[Part::kStalledByPrefill] - split.parts[Part::kBehindPrefill]) / std::ssize(slow);
    Nanos blamed = 0;
    for (const Span& span : split.spans) blamed += span.culprit != kNobody ? span.length : 0;
    if (blamed == 0 || 2 * blamed < delays[part]) continue;
    ++group.with_culprit;
    group.seconds_with_culprit += Share(delays[part], kSecond);
    group.culprits.insert(split.held_up_by.front());
  }
  return groups;
}

// Returns text such as "1200 tokens" or "900 to 1200 tokens".
std::string DescribeLengths(const requests::Table& table, const auto& indices) {
  const auto length = [&](RequestIndex index) { return table.requests[index].input_tokens; };
  const auto [shortest, longest] = std::ranges::minmax(indices, {}, length);
  return (length(shortest) == length(longest) ? "" : fmt::format("{} to ", length(shortest))) +
         FormatCount(length(longest), "token");
}

bool HasCulprits(const Group& group) { return 2 * group.with_culprit > std::ssize(group.requests); }

// A client that starts many requests at once makes a tail of its own, which no flag of the server removes.
std::string DescribeOpeningBurst(const Activity& activity, const Group& group) {
  constexpr RequestIndex kFewest = 4;
  const std::vector<Request>& requests = activity.table().requests;
  if (!activity.table().from_client || HasCulprits(group)) return "";
  const Nanos end = requests.front().sent + activity.pace().harmful();
  const auto count =
      static_cast<RequestIndex>(std::ranges::upper_bound(requests, end, {}, &Request::sent) - requests.begin());
  if (count < kFewest || group.requests[group.requests.size() / 2] >= count) return "";
  return fmt::format(
      " The load began with {} requests within {}, so this is the cost of a burst. A lower "
      "--request-rate spreads them out.",
      count, FormatDuration(requests[count - 1].sent - requests.front().sent));
}

// A wait that all requests share makes no tail, but the verdict must not call it harmless.
std::string DescribeNoTail(const Analysis& analysis, const Pace& pace) {
  if (analysis.count == 1) return "One request is too few to compare.";
  const Nanos wait = analysis.typical[Part::kQueue] + analysis.typical[Part::kBehindPrefill];
  if (wait < pace.harmful()) return "No request waited much longer than the others.";
  return fmt::format("No request waited much longer than the others, but the typical one waited {} for its turn.",
                     FormatDuration(wait));
}

std::string DescribeBlockers(const requests::Table& table, const Group& group) {
  const char* verb = group.stalled_less_waited > 0 ? "stalled" : "waited";
  if (!HasCulprits(group)) return fmt::format("{} while other requests were prefilled, none of which stands out", verb);
  const std::string lengths = DescribeLengths(table, group.culprits);
  if (group.culprits.size() > 1)
    return fmt::format("{} behind one of {} prompts of {}", verb, group.culprits.size(), lengths);
  return fmt::format("{} behind request {}, a prompt of {}", verb, table.requests[*group.culprits.begin()].id, lengths);
}

std::string DescribeQueued(const Splitter& splitter, const Group& group) {
  std::map<Kind, std::size_t> counts;
  for (const RequestIndex index : group.requests) {
    if (const Queue* queue = splitter.QueueOf(index)) ++counts[queue->kind];
  }
  const auto mostly = [&](Kind kind) { return 2 * counts[kind] > group.requests.size(); };
  return mostly(Kind::kRequestLimit) ? "waited in the queue at the limit on running requests"
         : mostly(Kind::kKvCapacity) ? "waited in the queue for room in the KV cache"
                                     : "waited in the queue";
}

std::string DescribeDelay(const Splitter& splitter, Part part, const Group& group) {
  const requests::Table& table = splitter.activity().table();
  switch (part) {
    case Part::kBehindPrefill:
      return DescribeBlockers(table, group);
    case Part::kQueue:
      return DescribeQueued(splitter, group);
    case Part::kPrefill:
      return table.requests[group.requests.front()].input_tokens > 0
                 ? "spent most of the delay on their own prompts, of " + DescribeLengths(table, group.requests)
                 : "spent most of the delay on their own prompts";
    case Part::kPreempted:
      return "stopped after being preempted";
    case Part::kTransfer:
      return "waited for the transfer of the KV cache";
    case Part::kFrontEnd:
      return "lost time in the server's front end, before the scheduler";
    case Part::kClient:
      return "lost time outside the engine, in the network, a proxy or the client";
    default:
      return "lost time for a reason that the evidence does not show";
  }
}

}  // namespace

void CompareSlowWithTypical(const Splitter& splitter, Analysis& analysis) {
  const std::vector<RequestIndex> slow = FindSlow(splitter);
  analysis.slow_count = std::ssize(slow);
  analysis.slow = MeanParts(splitter, slow);
  analysis.typical = MeanParts(splitter, FindTypical(splitter.activity().table(), slow));
  if (slow.empty()) {
    analysis.verdict = DescribeNoTail(analysis, splitter.activity().pace());
    return;
  }
  const std::map<Part, Group> groups = GroupByDelay(splitter, slow);
  // A long prompt's own time is expected, so a wait that harmed as many requests says more.
  const auto& [part, group] = *std::ranges::max_element(groups, {}, [](const auto& entry) {
    const bool is_wait = entry.first != Part::kPrefill && entry.first != Part::kNotKnown;
    return std::tuple(entry.second.requests.size(), is_wait, entry.second.seconds);
  });
  const bool names_culprits = part == Part::kBehindPrefill && HasCulprits(group);
  const std::int64_t count = names_culprits ? group.with_culprit : std::ssize(group.requests);
  const double seconds = names_culprits ? group.seconds_with_culprit : group.seconds;
  const std::string subject = slow.size() == 1 ? "The one slow request"
                              : count == analysis.slow_count
                                  ? fmt::format("All {} slow requests", count)
                                  : fmt::format("{} of {} slow requests", count, analysis.slow_count);
  std::string delay = DescribeDelay(splitter, part, group);
  if (count == 1) delay = Replaced(delay, "their own prompts", "its own prompt");
  analysis.verdict = fmt::format("{} {}. That took {}{}", subject, delay,
                                 FormatDuration(Scaled(kSecond, seconds) / count), count > 1 ? " on average" : "");
  const Nanos typical =
      analysis.typical[part] + (part == Part::kBehindPrefill ? analysis.typical[Part::kStalledByPrefill] : 0);
  analysis.verdict += analysis.slow_count == analysis.count ? "."
                      : typical < kMillisecond
                          ? ", and no time for the typical request."
                          : fmt::format(", against {} for the typical request.", FormatDuration(typical));
  if (part == Part::kBehindPrefill) analysis.verdict += DescribeOpeningBurst(splitter.activity(), group);
}

}  // namespace stepscope::latency
