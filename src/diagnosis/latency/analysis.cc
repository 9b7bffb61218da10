#include "diagnosis/latency/analysis.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "diagnosis/latency/causes.h"
#include "diagnosis/latency/splitter.h"
#include "diagnosis/latency/tail.h"
#include "diagnosis/latency/verdict.h"
#include "knowledge/engines/advice.h"

namespace stepscope::latency {
namespace {

using requests::kNoTime, requests::Request, requests::Table;

// Appends the ten requests for which `measure` is largest, unless they are listed already.
void AddSlowest(const Table& table, const auto& measure, std::vector<RequestIndex>& listed) {
  constexpr std::size_t kListed = 10;
  std::vector<std::pair<Nanos, RequestIndex>> slowest;
  for (RequestIndex i = 0; i < table.requests.size(); ++i) {
    const std::optional<Nanos> time = measure(table.requests[i]);
    if (!time || (slowest.size() == kListed && *time <= slowest.back().first)) continue;
    const auto place = std::ranges::upper_bound(slowest, *time, std::greater(), &std::pair<Nanos, RequestIndex>::first);
    slowest.emplace(place, *time, i);
    slowest.resize(std::min(slowest.size(), kListed));
  }
  for (const auto& [time, index] : slowest) {
    if (std::ranges::count(listed, index) == 0) listed.push_back(index);
  }
}

void ListRequests(const Splitter& splitter, const std::vector<std::uint32_t>& held_up, Analysis& analysis) {
  const Table& table = splitter.activity().table();
  std::vector<RequestIndex> slowest, culprits;
  AddSlowest(table, std::mem_fn(&Request::ttft), slowest);
  if (analysis.tail.longest_gap) {
    AddSlowest(table, LongestGapOf, slowest);
  } else {
    AddSlowest(table, std::mem_fn(&Request::latency), slowest);
  }
  Split split;
  const auto list = [&](RequestIndex index) {
    splitter.Explain(index, split);
    ListedRequest listed{index, table.requests[index], table.server_ids.empty() ? "" : table.server_ids[index],
                         split.parts};
    listed.held_up = held_up[index];
    for (const RequestIndex culprit : split.held_up_by) listed.held_up_by.push_back(table.requests[culprit].id);
    return listed;
  };
  for (const RequestIndex index : slowest) {
    analysis.slowest.push_back(list(index));
    for (const RequestIndex culprit : split.held_up_by) {
      if (std::ranges::count(culprits, culprit) == 0) culprits.push_back(culprit);
    }
  }
  std::ranges::stable_sort(culprits, std::greater(), [&](RequestIndex index) { return held_up[index]; });
  for (const RequestIndex index : culprits) analysis.culprits.push_back(list(index));
}

void AddRequestNotes(const Table& table, const deployment::Server& server, Analysis& analysis) {
  if (HasOtherClients(table)) {
    analysis.notes.push_back(
        {"other_clients", fmt::format("The server answered {:.0f} requests meanwhile, and only {} were these. A wait "
                                      "behind another client's request shows as not known.",
                                      table.totals.served.value_or(0), analysis.count)});
  }
  const bool is_timed = std::ranges::any_of(table.requests, [](const Request& r) { return r.scheduled != kNoTime; });
  if (is_timed || !table.from_client || (analysis.slow_count == 0 && analysis.findings.empty())) return;
  std::string text =
      "The replies had no timing from the engine, so prefills and waits are inferred from when the tokens arrived.";
  if (server.engine != nullptr && !server.engine->advice.request_timing.empty())
    text += " " + server.engine->advice.request_timing;
  analysis.notes.push_back({"no_request_timing", text});
}

}  // namespace

Analysis Analyse(const Table& table, const deployment::Server& server) {
  Analysis analysis{.count = std::ssize(table.requests), .start_ns = table.start_ns};
  if (table.empty()) return analysis;
  analysis.tail = {TailOf(table, std::mem_fn(&Request::ttft)), TailOf(table, LongestGapOf)};
  const Splitter splitter(table, server);
  Causes causes(splitter, server);
  std::vector<std::uint32_t> held_up(table.requests.size());
  Split split;
  for (RequestIndex i = 0; i < table.requests.size(); ++i) {
    splitter.Explain(i, split);
    causes.Add(i, split);
    for (const RequestIndex culprit : split.held_up_by) ++held_up[culprit];
  }
  analysis.findings = causes.Findings();
  CompareSlowWithTypical(splitter, analysis);
  ListRequests(splitter, held_up, analysis);
  AddRequestNotes(table, server, analysis);
  return analysis;
}

}  // namespace stepscope::latency
