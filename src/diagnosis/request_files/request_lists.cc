#include "diagnosis/request_files/request_lists.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/core/json.h"
#include "diagnosis/requests/pauses.h"

namespace stepscope::request_files {
namespace {

using requests::Record;

constexpr Nanos kLongestInList = requests::Table::kLongest / 4;

const Json& EntryOf(const Json& run, const char* list, std::size_t index) {
  static const Json kMissing;
  const Json& entries = Member(run, list);
  return entries.is_array() && index < entries.size() ? entries[index] : kMissing;
}

std::optional<Nanos> SecondsOf(const Json& value, Nanos longest = kLongestInList) {
  if (!value.is_number() || value < 0 || value > requests::Seconds(longest)) return std::nullopt;
  return Scaled(kSecond, value.get<double>());
}

std::optional<int> TokensOf(const Json& value) {
  return value.is_number_integer() && value >= 0 && value <= INT32_MAX ? std::optional(value.get<int>()) : std::nullopt;
}

// Returns nothing for a request that failed, or whose entries are not usable.
std::optional<Record> ListedRecord(const Json& run, std::size_t index) {
  constexpr Nanos kLatestStart = 4'000'000'000 * kSecond;  // A client's clock may have any origin.
  const Json& error = EntryOf(run, "errors", index);
  const std::optional<Nanos> start = SecondsOf(EntryOf(run, "start_times", index), kLatestStart);
  const std::optional<Nanos> ttft = SecondsOf(EntryOf(run, "ttfts", index));
  const bool succeeded = error.is_null() || (error.is_string() && error.get_ref<const std::string&>().empty());
  if (!start || !ttft || *ttft == 0 || !succeeded) return std::nullopt;
  Record record{.start = *start,
                .ttft = *ttft,
                .latency = *ttft,
                .input_tokens = TokensOf(EntryOf(run, "input_lens", index)),
                .output_tokens = TokensOf(EntryOf(run, "output_lens", index))};
  std::vector<requests::Pause> gaps;
  for (const Json& entry : EntryOf(run, "itls", index)) {
    const std::optional<Nanos> gap = SecondsOf(entry, kLongestInList - record.latency);
    if (!gap) return std::nullopt;
    record.latency = gaps.emplace_back(requests::Pause{record.latency, *gap}).end();
  }
  record.latency = std::max(record.latency, SecondsOf(EntryOf(run, "latencies", index)).value_or(0));
  requests::KeepPauses(std::move(gaps), record);
  return record;
}

}  // namespace

requests::Table TableOfLists(const Json& run) {
  const Json& starts = Member(run, "start_times");
  std::vector<Record> records;
  for (std::size_t i = 0; starts.is_array() && i < std::min(starts.size(), requests::Table::kMaxRequests); ++i) {
    if (std::optional<Record> record = ListedRecord(run, i)) records.push_back(std::move(*record));
  }
  if (records.empty()) return {};
  std::ranges::stable_sort(records, {}, &Record::start);
  const Nanos first = records.front().start;
  for (Record& record : records) record.start -= first;
  std::erase_if(records, [](const Record& record) { return record.start > kLongestInList; });
  // A reply that arrived whole has its latency as its time to the first token.
  const bool streamed = std::ranges::any_of(
      records, [](const Record& record) { return record.latency > record.ttft || record.output_tokens == 1; });
  requests::Table table = requests::TableOf(records, 0, streamed);
  table.totals.failed = static_cast<std::int64_t>(starts.size() - records.size());
  return table;
}

}  // namespace stepscope::request_files
