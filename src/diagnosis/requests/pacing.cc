#include "diagnosis/requests/pacing.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "base/core/statistics.h"

namespace stepscope::requests {
namespace {

// The mean wait for a slot matters once it exceeds both this share of the mean TTFT and this time.
constexpr double kNotableSlotWait = 0.1;
constexpr Nanos kMinSlotWait = 10 * kMillisecond;
// A backlog has grown if each third of the requests waits this many times as long as the one before, and the last third
// waits longer than the first by this share of the run. A rate 15% above the server's capacity does that.
constexpr double kGrowthOfThird = 1.25, kGrowthOfRun = 0.1;
constexpr Nanos kMinGrowth = 100 * kMillisecond;
constexpr std::size_t kMinPerThird = 3;

// A prompt of this many times the median length is long. A few long prompts say nothing about the rate.
constexpr std::int64_t kLongPrompt = 4;
constexpr std::size_t kFewLongPrompts = 3;

Nanos FirstTokenAt(const Record& record) { return record.start + record.ttft; }

// Returns the time that the server spent on the slowest few long prompts, without their own wait behind others.
Nanos DelayByLongPrompts(const std::vector<const Record*>& served) {
  std::vector<std::int64_t> lengths;
  lengths.reserve(served.size());
  for (const Record* record : served) lengths.push_back(record->input_tokens.value_or(0));
  const std::int64_t median = Median(std::move(lengths));
  std::vector<Nanos> delays;
  for (Nanos free_at = 0; const Record* record : served) {
    if (median > 0 && record->input_tokens >= kLongPrompt * median)
      delays.push_back(std::max<Nanos>(0, FirstTokenAt(*record) - std::max(free_at, record->start)));
    free_at = std::max(free_at, FirstTokenAt(*record));
  }
  std::ranges::sort(delays, std::greater());
  delays.resize(kFewLongPrompts);
  return std::accumulate(delays.begin(), delays.end(), Nanos{0});
}

}  // namespace

std::optional<Pacing> MeasurePacing(const std::vector<Record>& records) {
  std::vector<const Record*> first_turns;
  for (const Record& record : records) {
    if (record.turn == 0) first_turns.push_back(&record);
  }
  const std::int64_t count = std::ssize(first_turns);
  if (count < 2 || first_turns.back()->due() <= 0) return std::nullopt;
  const Nanos span = first_turns.back()->due();
  Pacing pacing{Share((count - 1) * kSecond, span), Share((count - 1) * kSecond, first_turns.back()->start)};
  std::array<std::vector<Nanos>, 3> thirds;
  std::vector<const Record*> served;
  Nanos mean_ttft = 0;
  for (std::int64_t i = 0; const Record* record : first_turns) {
    pacing.mean_slot_wait += record->slot_wait / count;
    pacing.longest_slot_wait = std::max(pacing.longest_slot_wait, record->slot_wait);
    pacing.longest_lateness = std::max(pacing.longest_lateness, record->lateness);
    mean_ttft += record->ttft / count;
    if (record->ok()) {
      thirds[3 * i / count].push_back(record->slot_wait + record->ttft);
      served.push_back(record);
    }
    ++i;
  }
  pacing.slots_held_back = pacing.mean_slot_wait > std::max(kMinSlotWait, Scaled(mean_ttft, kNotableSlotWait));
  const Nanos middle = Median(thirds[1]);
  pacing.early_wait = Median(thirds[0]);
  pacing.late_wait = Median(thirds[2]);
  if (std::ranges::any_of(thirds, [](const auto& third) { return third.size() < kMinPerThird; })) return pacing;
  // A backlog that had cleared by the last requests, or that a few long prompts explain, is no sign of overload.
  const Nanos final_wait = Median(std::vector(thirds[2].end() - kMinPerThird, thirds[2].end()));
  const Nanos growth = std::min(pacing.late_wait, final_wait) - pacing.early_wait - DelayByLongPrompts(served);
  pacing.backlog_grew = middle > Scaled(pacing.early_wait, kGrowthOfThird) &&
                        pacing.late_wait > Scaled(middle, kGrowthOfThird) &&
                        growth > std::max(kMinGrowth, Scaled(span, kGrowthOfRun));
  return pacing;
}

}  // namespace stepscope::requests
