#include "report/sections/server_diff_summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/core/text.h"

namespace stepscope::sections {
namespace {

using server_diff::DecodeChange, server_diff::StepChange;

// Returns the finest estimates that have the verdict, provided that one of them has enough samples to be trusted.
std::vector<const StepChange*> ChangesWith(const DecodeChange& decode, results::Verdict verdict) {
  for (const std::vector<StepChange>* rows : {&decode.batches, &decode.ranges}) {
    std::vector<const StepChange*> found;
    for (const StepChange& row : *rows) {
      if (row.verdict == verdict) found.push_back(&row);
    }
    if (std::ranges::any_of(found, [&](const StepChange* row) { return decode.IsGated(*row); })) return found;
  }
  if (decode.overall && decode.overall->verdict == verdict) return {&*decode.overall};
  return {};
}

// Returns a text such as "19% to 262% slower at batch 1, 4, 16", which is empty if nothing has the verdict.
std::string DescribeChanges(const DecodeChange& decode, results::Verdict verdict) {
  const std::vector<const StepChange*> rows = ChangesWith(decode, verdict);
  if (rows.empty()) return "";
  std::vector<double> sizes;
  std::vector<int> batches;
  for (const StepChange* row : rows) {
    sizes.push_back(std::abs(row->token_change()));
    for (auto batch = row->first_batch; batch <= row->last_batch; ++batch) batches.push_back(static_cast<int>(batch));
  }
  const std::string least = FormatShare(std::ranges::min(sizes)), most = FormatShare(std::ranges::max(sizes));
  return fmt::format("{} {} at {}", least == most ? most : least + " to " + most, EnumName(verdict),
                     server_diff::DescribeBatches(batches));
}

// Returns the sentence without its full stop. `where` is empty, or a phrase such as " on worker1".
std::string DescribeDecode(const server_diff::ServerChange& server, const std::string& where) {
  if (!server.why_not.empty()) return fmt::format("Decode steps{} were not compared: {}", where, server.why_not);
  const DecodeChange& decode = server.decode;
  const StepChange& overall = *decode.overall;
  std::vector<std::string> changes = {DescribeChanges(decode, results::Verdict::kSlower),
                                      DescribeChanges(decode, results::Verdict::kFaster)};
  std::erase(changes, "");
  const bool per_token = decode.speculative();
  const std::string subject = (per_token ? "Per token, decoding" : "Decode steps") + where;
  if (!changes.empty()) return fmt::format("{} {} {}", subject, per_token ? "is" : "are", Join(changes, ", and "));
  const std::string change = FormatChange(overall.token_change()), batches = server_diff::DescribeBatches(overall);
  if (!overall.noise)
    return fmt::format("{} changed by {} at {}, but there are too few samples to rule out noise", subject, change,
                       batches);
  return fmt::format("{} {} no clear change: {} at {} is within the noise of {}", subject, per_token ? "shows" : "show",
                     change, batches, FormatShare(*overall.noise));
}

// Slower servers rank first, then faster ones, then those that were compared at all.
std::pair<int, double> RankOfChange(const server_diff::ServerChange& server) {
  if (!server.why_not.empty()) return {0, static_cast<double>(server.decode.samples[0] + server.decode.samples[1])};
  const int rank = !ChangesWith(server.decode, results::Verdict::kSlower).empty()   ? 3
                   : !ChangesWith(server.decode, results::Verdict::kFaster).empty() ? 2
                                                                                    : 1;
  return {rank, std::abs(server.decode.overall->token_change())};
}

}  // namespace

std::string SummariseChange(const server_diff::ServerChange& server) { return DescribeDecode(server, "") + "."; }

std::string SummariseChange(const server_diff::Comparison& comparison) {
  const std::vector<server_diff::ServerChange>& servers = comparison.servers;
  std::string text = "Decode steps were not compared: the runs have no server with the same role";
  if (!servers.empty()) {
    const server_diff::ServerChange& first = *std::ranges::max_element(servers, {}, RankOfChange);
    const int rank = RankOfChange(first).first;
    const auto others = std::ranges::count(servers, rank, [](auto& each) { return RankOfChange(each).first; }) - 1;
    text = DescribeDecode(first, servers.size() > 1 ? " on " + first.servers[1].name : "");
    if (others > 0 && rank > 0)
      text += fmt::format(", with the same verdict on {}", FormatCount(others, "other server"));
  }
  if (comparison.crashed.empty()) return text + ".";
  text.replace(0, 1, Lower(text.substr(0, 1)));
  return fmt::format("{} crashed in the run after, and {}.",
                     servers.size() > 1 ? "The server " + comparison.crashed.front() : "The server", text);
}

}  // namespace stepscope::sections
