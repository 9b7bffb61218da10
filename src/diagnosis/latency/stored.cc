#include "diagnosis/latency/stored.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <string_view>
#include <utility>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "diagnosis/results/server_settings.h"

namespace stepscope::latency {
namespace {

using deployment::Limits, requests::kNoCount, requests::kNoTime, requests::LoadTotals, requests::Request,
    requests::Table;

constexpr int kStoredVersion = 1;

// The columns after id, server_id and sent_us. Moments are stored as the time since `sent`, which keeps them short.
constexpr Named<Nanos Request::*> kMoments[] = {{&Request::received, "received_us"},
                                                {&Request::dispatched, "dispatched_us"},
                                                {&Request::queued, "queued_us"},
                                                {&Request::scheduled, "scheduled_us"},
                                                {&Request::prefilled, "prefilled_us"},
                                                {&Request::first_token, "first_token_us"},
                                                {&Request::end, "end_us"}};
constexpr Named<Nanos Request::*> kLengths[] = {{&Request::transfer, "transfer_us"},
                                                {&Request::usual_gap, "usual_gap_us"},
                                                {&Request::longest_gap, "longest_gap_us"}};
constexpr Named<int Request::*> kCounts[] = {{&Request::input_tokens, "input_tokens"},
                                             {&Request::cached_tokens, "cached_tokens"},
                                             {&Request::reusable_tokens, "reusable_tokens"},
                                             {&Request::output_tokens, "output_tokens"},
                                             {&Request::preemptions, "preemptions"}};
constexpr Named<std::optional<std::int64_t> Limits::*> kStoredLimits[] = {{&Limits::max_running, "max_running"},
                                                                          {&Limits::kv_tokens, "kv_tokens"},
                                                                          {&Limits::prefill_tokens, "prefill_tokens"},
                                                                          {&Limits::context, "context"}};
constexpr Named<std::optional<double> LoadTotals::*> kStoredTotals[] = {
    {&LoadTotals::served, "served"},
    {&LoadTotals::preemptions, "preemptions"},
    {&LoadTotals::evicted_tokens, "evicted_tokens"},
    {&LoadTotals::cached_share, "cached_share"},
    {&LoadTotals::mean_queue_seconds, "mean_queue_seconds"}};

std::string CsvRow(const Table& table, std::size_t index) {
  const Request& request = table.requests[index];
  const Nanos sent = request.sent / kMicrosecond;
  fmt::memory_buffer row;
  const auto add = [&](bool is_known, std::int64_t value, char before = ',') {
    if (before != 0) row.push_back(before);
    if (is_known) row.append(std::string_view(fmt::format_int(value).c_str()));
  };
  fmt::format_to(std::back_inserter(row), "{},{},{}", request.id,
                 table.server_ids.empty() ? std::string_view() : table.server_ids[index], sent);
  for (const auto& [moment, name] : kMoments) add(request.*moment != kNoTime, request.*moment / kMicrosecond - sent);
  for (const auto& [length, name] : kLengths) add(request.*length != kNoTime, request.*length / kMicrosecond);
  for (const auto& [count, name] : kCounts) add(request.*count != kNoCount, request.*count);
  row.push_back(',');
  for (char separator = 0; const requests::Pause& pause : table.PausesOf(request)) {
    add(true, pause.start / kMicrosecond - sent, std::exchange(separator, ' '));
    add(true, pause.end() / kMicrosecond - pause.start / kMicrosecond, '+');
  }
  return fmt::to_string(row);
}

// Reads the cells of one row, and remembers whether any was wrong.
class RowReader {
 public:
  explicit RowReader(std::string_view row) : rest_(row) {}

  bool ReadInto(Table& table) {
    Request request{.id = requests::SafeId(Cell())};
    if (const std::string_view id = Cell(); !id.empty() || !table.server_ids.empty()) {
      table.server_ids.resize(table.requests.size());
      table.server_ids.push_back(requests::SafeId(id));
    }
    request.sent = Time(Cell());
    if (request.id.empty() || request.sent < (table.empty() ? 0 : table.requests.back().sent)) return false;
    for (Nanos earliest = request.sent; const auto& [moment, name] : kMoments) {
      const Nanos time = Time(Cell());
      request.*moment = time == kNoTime ? kNoTime : request.sent + time;
      if (time != kNoTime) is_valid_ &= std::exchange(earliest, request.*moment) <= request.*moment;
    }
    for (const auto& [length, name] : kLengths) request.*length = Time(Cell());
    for (const auto& [count, name] : kCounts)
      request.*count = static_cast<int>(Number(Cell(), INT32_MAX).value_or(kNoCount));
    if (request.end == kNoTime || request.transfer == kNoTime || request.reusable_tokens == kNoCount) return false;
    request.first_pause = static_cast<std::uint32_t>(table.pauses.size());
    for (Nanos earliest = request.first_token; !rest_.empty(); ++request.pause_count) {
      const Nanos start = Time(Cell('+')), length = Time(Cell(' '));
      if (start == kNoTime || length == kNoTime || earliest == kNoTime || request.sent + start < earliest) return false;
      earliest = table.pauses.emplace_back(requests::Pause{request.sent + start, length}).end();
      is_valid_ &= earliest <= request.end;
    }
    table.requests.push_back(std::move(request));
    return is_valid_;
  }

 private:
  std::string_view Cell(char separator = ',') {
    const std::size_t end = rest_.find(separator);
    is_valid_ &= end != rest_.npos || separator == ' ';
    const std::string_view cell = rest_.substr(0, end);
    rest_.remove_prefix(std::min(rest_.size(), cell.size() + 1));
    return cell;
  }
  std::optional<std::int64_t> Number(std::string_view cell, std::int64_t largest) {
    const std::optional<std::int64_t> number = ParseNumber<std::int64_t>(cell);
    if (number >= 0 && number <= largest) return number;
    is_valid_ &= cell.empty();
    return std::nullopt;
  }
  Nanos Time(std::string_view cell) {
    const std::optional<std::int64_t> time = Number(cell, Table::kLongest / kMicrosecond / 2);
    return time ? *time * kMicrosecond : kNoTime;
  }

  std::string_view rest_;
  bool is_valid_ = true;
};

// Returns nothing for a number that no run can have.
std::optional<double> AmountAt(const Json& object, std::string_view key, double largest = 1e15) {
  const std::optional<double> number = NumberAt(object, std::string(key).c_str());
  return number >= 0 && number <= largest ? number : std::nullopt;
}

deployment::Server ReadStoredServer(const Json& run, const Json& stored) {
  deployment::Server server = deployment::DescribeServer(Member(run, "server_info"));
  server.settings.values.merge(results::FlattenServerInfo(Member(stored, "settings")));
  if (const engines::Engine* engine = engines::FindEngine(TextAt(run, "engine"))) server.engine = engine;
  if (server.model.empty()) server.model = Printable(TextAt(run, "model"));
  server.on_cpu = Member(stored, "on_cpu") == true;
  for (const auto& [limit, name] : kStoredLimits) {
    if (const auto value = AmountAt(stored, name); value >= 1) server.limits.*limit = static_cast<std::int64_t>(*value);
  }
  server.limits.schedulers = std::max(1, static_cast<int>(AmountAt(stored, "schedulers", 4096).value_or(1)));
  return server;
}

}  // namespace

std::string StoredHeader() {
  std::string header = "id,server_id,sent_us";
  const auto add = [&](const auto& columns) {
    for (const auto& column : columns) header.append(",").append(column.name);
  };
  add(kMoments);
  add(kLengths);
  add(kCounts);
  return header + ",pauses_us";
}

void StoredRows::Add(std::string_view row) {
  if (++count <= Table::kMaxRequests && first_bad == 0 && !RowReader(row).ReadInto(table)) first_bad = count;
}

StoredRows StoredRows::Of(const Json& run) {
  StoredRows rows;
  const Json& csv = Member(Member(run, "request_table"), "csv");
  for (std::size_t i = 1; csv.is_array() && i < csv.size(); ++i)
    rows.Add(csv[i].is_string() ? std::string_view(csv[i].get_ref<const std::string&>()) : "");
  return rows;
}

Json StoreRequests(const Table& table, const deployment::Server& server, const Json& server_info) {
  Json stored = {{"version", kStoredVersion}, {"start_ns", table.start_ns}};
  for (const auto& [limit, name] : kStoredLimits) stored[std::string(name)] = OrNull(server.limits.*limit);
  results::Settings settings = server.settings.values;
  for (const auto& [key, value] : results::FlattenServerInfo(server_info)) settings.erase(key);
  stored.update({{"schedulers", server.limits.schedulers}, {"on_cpu", server.on_cpu}, {"settings", settings}});
  for (const auto& [total, name] : kStoredTotals) stored[std::string(name)] = OrNull(table.totals.*total);
  Json& csv = stored["csv"] = Json::array({StoredHeader()});
  for (std::size_t i = 0; i < table.requests.size(); ++i) csv.push_back(CsvRow(table, i));
  stored.update({{"backlog_grew", table.totals.backlog_grew}, {"failed", table.totals.failed}});
  return stored;
}

StoredRequests ReadStoredRequests(const Json& run, StoredRows rows, const std::string& name) {
  const Json& stored = Member(run, "request_table");
  if (NumberAt(stored, "version") > kStoredVersion)
    throw InputError(fmt::format("{} was written by a later Stepscope. Upgrade to read its requests.", name));
  const auto damaged = [&](const std::string& what) {
    return InputError(fmt::format("{} has a damaged request_table: {}. Use the file as `bench` wrote it.", name, what));
  };
  const Json& csv = Member(stored, "csv");
  if (!csv.is_array() || csv.empty() || csv[0] != StoredHeader()) throw damaged("it lacks its columns");
  if (rows.count > Table::kMaxRequests)
    throw InputError(fmt::format("{} has over {} requests in one run, which is the limit.", name, Table::kMaxRequests));
  if (rows.first_bad > 0) throw damaged(fmt::format("row {} is not valid", rows.first_bad));

  StoredRequests read{std::move(rows.table), ReadStoredServer(run, stored)};
  Table& table = read.table;
  table.from_client = true;
  if (AmountAt(stored, "start_ns", 4e18)) table.start_ns = stored["start_ns"].get<Nanos>();
  for (const auto& [total, key] : kStoredTotals) table.totals.*total = AmountAt(stored, key, 1e9);
  table.totals.backlog_grew = Member(stored, "backlog_grew") == true;
  table.totals.failed = static_cast<std::int64_t>(AmountAt(stored, "failed").value_or(0));
  return read;
}

}  // namespace stepscope::latency
