#include "diagnosis/server_diff/decode.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <span>

#include "base/core/text.h"

namespace stepscope::server_diff {
namespace {

using results::Verdict;

// Splits the pairs into runs that have the same key.
template <typename Key>
std::vector<std::span<const CellPair>> SplitPairs(std::span<const CellPair> pairs, Key key) {
  std::vector<std::span<const CellPair>> groups;
  for (std::size_t begin = 0, end = 0; begin < pairs.size(); begin = end) {
    while (end < pairs.size() && key(pairs[end]) == key(pairs[begin])) ++end;
    groups.push_back(pairs.subspan(begin, end - begin));
  }
  return groups;
}

results::Check MakeStepCheck(const StepChange& change, const std::string& where) {
  const std::string loss = FormatShare(change.token_change()), batches = DescribeBatches(change);
  return {.change = change.token == change.step
                        ? fmt::format("decode steps are {} slower at {}{}", loss, batches, where)
                        : fmt::format("each decoded token takes {} longer at {}{}", loss, batches, where),
          .loss = change.token_change(),
          .noise = change.noise,
          .samples = "steady load"};
}

void AddCoverage(const DecodeChange& decode, const std::string& where, results::GateInput& gate_input) {
  // A server that became slower runs larger batches under the same traffic, and those may have no partner.
  constexpr double kMinComparedSamples = 0.25;
  const double share = Share(decode.overall->samples[1], decode.samples[1]);
  if (share < kMinComparedSamples) {
    gate_input.blockers.push_back(
        fmt::format("Only {} of the decode samples after{} have a batch size and context that also occur before. Send "
                    "the same load to both.",
                    FormatShare(share), where));
  }
  std::vector<int> skipped;
  for (const auto& [batch, samples] : decode.not_compared) {
    if (std::ranges::max(samples) >= kMinSamples) skipped.push_back(static_cast<int>(batch));
  }
  if (!skipped.empty()) {
    gate_input.omissions.push_back(
        fmt::format("The steps at {}{} were not compared, because the other side has none with a similar context.",
                    DescribeBatches(skipped), where));
  }
  if (!decode.by_context) {
    gate_input.omissions.push_back(
        fmt::format("Steps{} were matched by batch size alone, because a log does not give their contexts.", where));
  }
}

}  // namespace

bool DecodeChange::IsGated(const StepChange& change) const {
  constexpr std::int64_t kManySamples = 30;
  constexpr double kLargeShare = 0.05;
  const std::int64_t count = std::ranges::min(change.samples);
  return change.noise && (count >= kManySamples || Share(count, std::ranges::min(overall->samples)) >= kLargeShare);
}

DecodeChange CompareDecode(const Sides<Repeats>& runs) {
  const PairedCells cells = PairCells(runs);
  DecodeChange decode{.not_compared = cells.samples, .by_context = cells.by_context};
  for (const auto& [batch, samples] : cells.samples) {
    for (const int side : {0, 1}) decode.samples[side] += samples[side];
  }
  if (cells.pairs.empty()) return decode;

  const auto batches = SplitPairs(cells.pairs, [](const CellPair& pair) { return pair.batch; });
  auto ranges = SplitPairs(cells.pairs,
                           [](const CellPair& pair) { return std::bit_ceil(static_cast<std::uint64_t>(pair.batch)); });
  std::erase_if(ranges, [](std::span<const CellPair> range) { return range.front().batch == range.back().batch; });
  const Spread spread = MeasureSpread(batches);
  const std::size_t estimates = batches.size() + ranges.size() + (batches.size() > 1 ? 1 : 0);
  for (const std::span<const CellPair> batch : batches) {
    decode.batches.push_back(EstimateChange(batch, spread, estimates));
    decode.not_compared.erase(batch.front().batch);
  }
  for (const std::span<const CellPair> range : ranges)
    decode.ranges.push_back(EstimateChange(range, spread, estimates));
  decode.overall = EstimateChange(cells.pairs, spread, estimates);
  return decode;
}

void AddDecodeChecks(const DecodeChange& decode, const std::string& where, std::optional<double> threshold,
                     results::GateInput& gate_input) {
  AddCoverage(decode, where, gate_input);
  if (!threshold) return;
  const StepChange& overall = *decode.overall;
  if (!overall.noise) {
    const bool is_above = results::IsAboveThreshold(overall.token_change(), *threshold);
    (is_above ? gate_input.blockers : gate_input.omissions)
        .push_back(fmt::format("The decode steps{} changed by {}, but there are too few samples to rule out noise.",
                               where, FormatChange(overall.token_change())));
    if (is_above) return;
  }
  gate_input.checks.push_back(MakeStepCheck(overall, where));
  for (const StepChange& range : decode.ranges) {
    if (decode.IsGated(range)) gate_input.checks.push_back(MakeStepCheck(range, where));
  }
  std::vector<int> failed, rare;
  for (const StepChange& batch : decode.batches) {
    if (decode.IsGated(batch)) gate_input.checks.push_back(MakeStepCheck(batch, where));
    if (batch.verdict == Verdict::kSlower && results::IsAboveThreshold(batch.token_change(), *threshold))
      (decode.IsGated(batch) ? failed : rare).push_back(static_cast<int>(batch.first_batch));
  }
  // The gate itself names only the worst check.
  if (!failed.empty() && failed.size() + rare.size() > 1) {
    failed.insert(failed.end(), rare.begin(), rare.end());
    std::ranges::sort(failed);
    gate_input.failures.push_back(fmt::format("The threshold is exceeded at {}{}.", DescribeBatches(failed), where));
  } else if (!rare.empty()) {
    gate_input.omissions.push_back(fmt::format(
        "Decode is slower at {}{}, where the samples are too few to fail the gate.", DescribeBatches(rare), where));
  }
}

std::string DescribeBatches(const std::vector<int>& batches) {
  constexpr std::size_t kMaxLength = 60;
  const std::string list = JoinRuns(batches);
  if (list.size() <= kMaxLength) return "batch " + list;
  return fmt::format("{} batch sizes from {} to {}", batches.size(), batches.front(), batches.back());
}

std::string DescribeBatches(const StepChange& change) {
  if (change.first_batch == change.last_batch) return fmt::format("batch {}", change.first_batch);
  return fmt::format("batch {} to {}", change.first_batch, change.last_batch);
}

}  // namespace stepscope::server_diff
