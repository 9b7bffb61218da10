#include "diagnosis/latency/page.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/json.h"
#include "diagnosis/latency/report.h"
#include "diagnosis/latency/splitter.h"

namespace stepscope::latency {
namespace {

// Writes numbers as source maps do. Each character holds five bits, the lowest first, and a sixth that says whether
// another follows. This takes half the space of JSON's lists.
class PackedNumbers {
 public:
  void Add(std::uint64_t number) {
    constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (; number >= 32; number /= 32) text += kDigits[32 + number % 32];
    text += kDigits[number];
  }
  // Writes one more than the value, and 0 for a negative value, which is how the table marks what is not known.
  void AddIfKnown(std::int64_t value) { Add(value < 0 ? 0 : value + 1); }

  std::string text;
};

// Chooses the rows of a table that fit in a page, and writes them.
class PageRows {
 public:
  PageRows(const requests::Table& table, const deployment::Server& server)
      : requests_(table.requests),
        splitter_(table, server),
        held_up_(requests_.size()),
        is_kept_(requests_.size(), true) {
    for (RequestIndex i = 0; i < requests_.size(); ++i) {
      splitter_.Explain(i, split_);
      for (const RequestIndex culprit : split_.held_up_by) ++held_up_[culprit];
    }
  }

  // Returns null if the kept rows take more than `bytes`.
  Json Write(std::size_t bytes) {
    PackedNumbers numbers;
    Json ids = Json::array();
    std::size_t spans = 0, id_bytes = 0;
    for (RequestIndex i = 0, previous = 0; i < requests_.size(); ++i) {
      if (!is_kept_[i]) continue;
      numbers.Add(i - previous);
      numbers.Add(Micros(requests_[i].sent) - (ids.empty() ? 0 : Micros(requests_[previous].sent)));
      AddRow(i, numbers);
      spans += split_.spans.size();
      ids.push_back(requests_[i].id);
      id_bytes += IdBytes(i);
      if (numbers.text.size() + id_bytes > bytes) return nullptr;
      previous = i;
    }
    return {{"parts", JsonArray(kNamesOf<Part>, [](const Named<Part>& part) { return part.name; })},
            {"ids", std::move(ids)},
            {"spans", spans},
            {"numbers", std::move(numbers.text)}};
  }

  void KeepSubset(const Analysis& analysis, PageRoom room) {
    is_kept_.assign(requests_.size(), false);
    for (const ListedRequest& listed : analysis.slowest) KeepWithCulprits(listed.index, room);

    const PageRoom half = room.SharedBy(2);
    const auto by_wait = Slowest(half.rows, [](const auto& r) { return r.ttft().value_or(r.latency()); });
    const auto by_gap = Slowest(half.rows, [](const auto& r) { return r.longest_gap; });
    for (std::size_t i = 0; i < by_wait.size(); ++i) {
      const bool has_gap = requests_[by_gap[i]].longest_gap != requests::kNoTime;
      if (!KeepWithCulprits(by_wait[i], half) || (has_gap && !KeepWithCulprits(by_gap[i], half))) break;
    }

    // Steps of the golden ratio cover the table evenly, wherever the room ends.
    const std::size_t count = requests_.size();
    std::size_t step = count * 618'034 / 1'000'000;
    while (std::gcd(step, count) != 1) ++step;
    for (std::size_t i = 0; i < count; ++i) {
      if (!KeepWithCulprits(static_cast<RequestIndex>(i * step % count), room)) break;
    }
  }

 private:
  // This is the most that a row's index and the time since the previous row can take.
  static constexpr std::size_t kPlaceBytes = 15;

  static std::int64_t Micros(Nanos time) { return time < 0 ? -1 : time / kMicrosecond; }
  std::size_t IdBytes(RequestIndex index) const { return requests_[index].id.size() + 3; }

  void AddRow(RequestIndex index, PackedNumbers& numbers) {
    const requests::Request& request = requests_[index];
    splitter_.Explain(index, split_);
    numbers.AddIfKnown(Micros(request.ttft().value_or(-1)));
    numbers.AddIfKnown(Micros(request.longest_gap));
    for (const int count : {request.input_tokens, request.cached_tokens, request.output_tokens})
      numbers.AddIfKnown(count);
    numbers.Add(held_up_[index]);
    numbers.Add(split_.spans.size());
    for (const Span& span : split_.spans) {
      const bool has_culprit = span.culprit != kNobody;
      numbers.Add(2 * static_cast<unsigned>(span.part) + (has_culprit ? 1 : 0));
      numbers.Add(Micros(span.end()) - Micros(span.start));
      if (has_culprit) numbers.Add(span.culprit < index ? 2 * (index - span.culprit) + 1 : 2 * (span.culprit - index));
    }
  }

  // Returns up to `count` requests, the one with the largest `time` first.
  template <typename Time>
  std::vector<RequestIndex> Slowest(std::size_t count, Time time) const {
    std::vector<RequestIndex> order(requests_.size());
    std::iota(order.begin(), order.end(), 0);
    const auto end = order.begin() + static_cast<std::ptrdiff_t>(std::min(count, order.size()));
    std::ranges::partial_sort(order, end, std::greater(), [&](RequestIndex i) { return time(requests_[i]); });
    order.erase(end, order.end());
    return order;
  }

  // Keeps nothing, and returns false, unless the request and all its culprits fit.
  bool KeepWithCulprits(RequestIndex index, PageRoom room) {
    splitter_.Explain(index, split_);
    std::vector<RequestIndex> added = split_.held_up_by;
    added.push_back(index);
    std::erase_if(added, [&](RequestIndex i) { return is_kept_[i]; });
    PageRoom used = {used_.rows + added.size(), used_.bytes};
    for (const RequestIndex i : added) {
      PackedNumbers row;
      AddRow(i, row);
      used.bytes += kPlaceBytes + row.text.size() + IdBytes(i);
    }
    if (!added.empty() && (used.rows > room.rows || used.bytes > room.bytes)) return false;
    used_ = used;
    for (const RequestIndex i : added) is_kept_[i] = true;
    return true;
  }

  const std::vector<requests::Request>& requests_;
  Splitter splitter_;
  Split split_;
  std::vector<std::uint32_t> held_up_;  // For each request, the number of others that name it.
  std::vector<bool> is_kept_;
  PageRoom used_{0, 0};
};

}  // namespace

Json RequestsPage(const requests::Table& table, const deployment::Server& server, const Analysis& analysis,
                  PageRoom room) {
  if (table.empty()) return nullptr;
  PageRows rows(table, server);
  Json written = table.requests.size() <= room.rows ? rows.Write(room.bytes) : Json();
  if (written.is_null()) {
    rows.KeepSubset(analysis, room);
    written = rows.Write(room.bytes);
  }
  Json page = RequestsJson(analysis, render::JsonFor::kPage);
  page["count"] = table.requests.size();
  page["failed"] = table.totals.failed;
  page["request_rows"] = std::move(written);
  return page;
}

}  // namespace stepscope::latency
