#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "trace/model/reading.h"
#include "trace/model/trace.h"

// What the reader of any format fills. Events may come in any order: Finish() orders them and ties each GPU event to
// its launch.
namespace stepscope::model {

// What a file's events cost so far.
struct Footprint {
  std::int64_t bytes = 0;
  std::size_t threads_and_streams = 0;
};

// One rank's events. Names are those of the TraceBuilder that it came from.
class RankBuilder {
 public:
  explicit RankBuilder(Footprint& footprint) : footprint_(footprint) {}

  Metadata& metadata() { return trace_.metadata; }
  // The same row for the same ids.
  Row ThreadRow(std::string_view pid, std::string_view tid);

  void AddFrame(Row thread, const Span& frame) { Add(trace_.threads[thread].frames, frame, kSpanBytes); }
  void AddAnnotation(Row thread, const Span& range) { Add(trace_.threads[thread].annotations, range, kSpanBytes); }
  void AddOperator(Row thread, const Operator& op) { Add(trace_.threads[thread].operators, op, kOperatorBytes); }
  // `call.thread` is a ThreadRow().
  void AddCall(const Call& call) { Add(calls_, call, kCallBytes); }
  // `event.collective` is from AddCollective(), or kNoRow. The builder sets its stream and its call.
  void AddGpuEvent(Stream stream, GpuEvent event);
  Row AddCollective(const Collective& collective);
  // For the kernels that this operator launches, where they have no record of their own.
  void SetCollectiveOfOperator(std::int64_t external_id, Row collective) {
    collective_of_operator_[external_id] = collective;
  }

  std::int64_t host_events() const;
  bool has_gpu_events() const { return !gpu_.empty(); }

  // Drops the events that lie far outside the recording, and adds their number to `misplaced`.
  Trace Finish(std::shared_ptr<const NamePool> names, int threads, std::int64_t& misplaced) &&;

 private:
  // Calls and device work are weighed with what the analysis adds to each.
  static constexpr int kSpanBytes = 26, kOperatorBytes = 52, kCallBytes = 100, kGpuEventBytes = 200;

  Row StreamRow(Stream stream);
  template <typename List, typename Event>
  void Add(List& list, const Event& event, int bytes) {
    list.push_back(event);
    footprint_.bytes += bytes;
  }

  Footprint& footprint_;
  Trace trace_;
  std::deque<Call> calls_;
  std::deque<GpuEvent> gpu_;
  std::map<std::int64_t, Row> collective_of_operator_;
  std::map<std::pair<std::string, std::string>, Row> thread_rows_;
  std::map<std::pair<std::int64_t, std::int64_t>, Row> stream_rows_;
};

// The ranks of one file.
class TraceBuilder {
 public:
  // By label, such as "TP00-DP01"; "" in a file of one rank.
  using Ranks = std::map<std::string, RankBuilder, std::less<>>;

  struct Result {
    std::vector<Trace> traces;   // In order of label.
    std::int64_t misplaced = 0;  // Events that were dropped for their impossible times.
  };

  explicit TraceBuilder(const Limits& limits = {}) : limits_(limits) {}
  TraceBuilder(const TraceBuilder&) = delete;
  TraceBuilder& operator=(const TraceBuilder&) = delete;

  NamePool& names() { return *names_; }
  RankBuilder& Rank(std::string_view label = "");
  Ranks& ranks() { return ranks_; }

  // Throws LimitExceeded. A reader calls it every so often, so that a hostile file is refused early. `more_bytes` are
  // about to be added.
  void CheckLimits(std::int64_t more_bytes = 0) const;

  Result Finish(const std::string& path, int threads = 1);

 private:
  Limits limits_;
  Footprint footprint_;
  std::shared_ptr<NamePool> names_ = std::make_shared<NamePool>();
  Ranks ranks_;
};

}  // namespace stepscope::model
