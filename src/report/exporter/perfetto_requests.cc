// Each request is a slice, with its parts inside it. Each table of requests is a process, whose threads are lanes.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

#include "base/core/json_writer.h"
#include "base/core/text.h"
#include "diagnosis/latency/splitter.h"
#include "report/exporter/perfetto_events.h"
#include "report/exporter/writers.h"

namespace stepscope::exporter {
namespace {

using latency::RequestIndex;

// Linux gives no process or thread a number this high, so these cannot be those of a trace.
constexpr std::int64_t kFirstRequestPid = 1 << 30;
// A viewer becomes unusable with many more tracks than this.
constexpr int kMaxRequestLanes = 4096;
constexpr int kNoLane = -1;

// Gives each request the lowest lane that is free, or kNoLane if there is none.
std::vector<int> AssignRequestLanes(const requests::Table& table) {
  using Busy = std::pair<Nanos, int>;
  std::priority_queue<Busy, std::vector<Busy>, std::greater<>> busy;
  std::priority_queue<int, std::vector<int>, std::greater<>> free;
  for (int lane = 0; lane < kMaxRequestLanes; ++lane) free.push(lane);
  std::vector<int> lanes;
  lanes.reserve(table.requests.size());
  for (const requests::Request& request : table.requests) {
    for (; !busy.empty() && busy.top().first < request.sent; busy.pop()) free.push(busy.top().second);
    lanes.push_back(free.empty() ? kNoLane : free.top());
    if (free.empty()) continue;
    busy.emplace(request.end, free.top());
    free.pop();
  }
  return lanes;
}

// Returns the span at which arrows start, or null if they start at the request's own slice.
const latency::Span* FindPrefillSpan(const latency::Split& split) {
  const auto found = std::ranges::find_if(
      split.spans, [](const latency::Span& span) { return span.part == latency::Part::kPrefill && span.length > 0; });
  return found == split.spans.end() ? nullptr : &*found;
}

class RequestSliceWriter {
 public:
  RequestSliceWriter(const Load& load, std::size_t number, EventList& list)
      : load_(load), number_(static_cast<std::int64_t>(number)), list_(list) {}

  // Returns the number of requests that found no lane.
  std::int64_t Write() {
    NameTracks();
    for (RequestIndex index = 0; index < lanes_.size(); ++index) {
      if (lanes_[index] != kNoLane) WriteRequest(index);
    }
    return std::ranges::count(lanes_, kNoLane);
  }

 private:
  void NameTracks() {
    const int count = std::ranges::max(lanes_) + 1;
    const auto name = [&](const char* what, const std::string& text) {
      list_.Begin(
          fmt::format(R"({{"ph":"M","name":"{}"{},"args":{{"name":{}}}}})", what, places_.back(), JsonString(text)));
    };
    const std::int64_t pid = kFirstRequestPid + number_ * (kMaxRequestLanes + 1);
    for (int lane = 0; lane < count; ++lane) {
      places_.push_back(fmt::format(R"(,"pid":{},"tid":{})", pid, pid + lane + 1));
      // Viewers sort tracks by name.
      name("thread_name", fmt::format("lane {:0{}}", lane + 1, std::to_string(count).size()));
    }
    name("process_name", fmt::format("{}requests of {}{}{}", load_.profiled ? "profiled " : "", load_.server.name,
                                     load_.name.empty() ? "" : ", ", load_.name));
  }

  // An id has no character that JSON would escape.
  void WriteRequest(RequestIndex index) {
    const requests::Request& request = load_.table.requests[index];
    splitter_.Explain(index, split_);
    const latency::Span* prefill = FindPrefillSpan(split_);
    BeginSlice("request", "request ", request.id, index, request.sent, request.end);
    if (prefill == nullptr) AddFlow(index, "out");
    list_.Append(R"(,"args":{"id":")");
    list_.Append(request.id);
    list_.Append("\"");
    const auto add = [&](std::string_view key, auto value) {
      if (value) list_.Append(key, *value);
    };
    add(R"(,"ttft_ns":)", request.ttft());
    add(R"(,"input_tokens":)", requests::IfKnown(request.input_tokens));
    add(R"(,"cached_tokens":)", requests::IfKnown(request.cached_tokens));
    add(R"(,"output_tokens":)", requests::IfKnown(request.output_tokens));
    list_.Append(load_.IsCutOff(index) ? R"(,"cut_off":true}})" : "}}");

    for (const latency::Span& span : split_.spans) {
      if (span.length <= 0) continue;
      BeginSlice("request_part", "", EnumName(span.part), index, span.start, span.end());
      if (&span == prefill) AddFlow(index, "out");
      list_.Append("}");
      if (span.culprit != latency::kNobody) WriteCulprit(span, index);
    }
  }

  // A wait may begin before its culprit's prefill, and an arrow cannot point back in time. So the arrow ends at a slice
  // inside the wait, which names the culprit and begins after that prefill does.
  void WriteCulprit(const latency::Span& wait, RequestIndex index) {
    const requests::Request& culprit = load_.table.requests[wait.culprit];
    if (std::exchange(explained_culprit_, wait.culprit) != wait.culprit) splitter_.Explain(wait.culprit, of_culprit_);
    const latency::Span* prefill = FindPrefillSpan(of_culprit_);
    const Nanos start = std::max(wait.start, (prefill != nullptr ? prefill->start : culprit.sent) + 1);
    const bool has_arrow = start < wait.end() && lanes_[wait.culprit] != kNoLane;
    BeginSlice("request_culprit", "held up by ", culprit.id, index, has_arrow ? start : wait.start, wait.end());
    if (has_arrow) AddFlow(wait.culprit, "in");
    list_.Append("}");
  }

  void BeginSlice(std::string_view category, std::string_view prefix, std::string_view name, RequestIndex index,
                  Nanos start, Nanos end) {
    list_.Begin(R"({"ph":"X","cat":")");
    for (const std::string_view text : {category, std::string_view(R"(","name":")"), prefix, name}) list_.Append(text);
    list_.Append("\"");
    list_.Append(places_[lanes_[index]]);
    list_.AppendMicroseconds(R"(,"ts":)", start + load_.shift);
    list_.AppendMicroseconds(R"(,"dur":)", end - start);
  }

  // The high bit keeps these ids apart from those of launches.
  void AddFlow(RequestIndex source, std::string_view direction) {
    list_.Append(R"(,"bind_id":"0x)", (std::int64_t{1} << 62) + (number_ << 32) + source, 16);
    list_.Append(R"(","flow_)");
    list_.Append(direction);
    list_.Append(R"(":true)");
  }

  const Load& load_;
  const std::int64_t number_;
  EventList& list_;
  const latency::Splitter splitter_{load_.table, load_.server};
  const std::vector<int> lanes_ = AssignRequestLanes(load_.table);
  std::vector<std::string> places_;  // The "pid" and "tid" members of each lane, as JSON text.
  latency::Split split_, of_culprit_;
  RequestIndex explained_culprit_ = latency::kNobody;
};

}  // namespace

void WriteRequestSlices(const std::vector<Load>& loads, EventList& list, Warnings& warnings) {
  for (std::size_t number = 0; number < loads.size(); ++number) {
    const std::int64_t left_out = RequestSliceWriter(loads[number], number, list).Write();
    if (left_out == 0) continue;
    warnings.push_back({"requests_left_out",
                        fmt::format("the export leaves out {} of {}, which came while {} others were open. For all of "
                                    "them, export to SQLite.",
                                    FormatCount(left_out, "request"), loads[number].server.name, kMaxRequestLanes),
                        left_out});
  }
}

}  // namespace stepscope::exporter
