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

// The reader of every format fills a TraceBuilder. Events may be added in any order: Finish() sorts them and links each
// GPU event to its launch.
namespace stepscope::model {

// The memory and the tracks that a file's events have used so far, for checking against Limits.
struct Footprint {
  std::int64_t bytes = 0;
  std::size_t threads_and_streams = 0;
};

// Collects one rank's events. Name ids refer to the pool of its TraceBuilder.
class RankBuilder {
 public:
  explicit RankBuilder(Footprint& footprint) : footprint_(footprint) {}

  Metadata& metadata() { return trace_.metadata; }
  // Returns the thread's row, adding it on first use.
  Row ThreadRow(std::string_view pid, std::string_view tid);

  void AddFrame(Row thread, const Span& frame) { Add(trace_.threads[thread].frames, frame, kSpanBytes); }
  void AddAnnotation(Row thread, const Span& range) { Add(trace_.threads[thread].annotations, range, kSpanBytes); }
  void AddOperator(Row thread, const Operator& op) { Add(trace_.threads[thread].operators, op, kOperatorBytes); }
  // `call.thread` must come from ThreadRow().
  void AddCall(const Call& call) { Add(calls_, call, kCallBytes); }
  // `event.collective` must come from AddCollective(), or be kNoRow. The builder sets the event's stream and call.
  void AddGpuEvent(Stream stream, GpuEvent event);
  Row AddCollective(const Collective& collective);
  // Sets the collective of the kernels that this operator launches, unless they have their own.
  void SetCollectiveOfOperator(std::int64_t external_id, Row collective) {
    collective_of_operator_[external_id] = collective;
  }

  std::int64_t host_events() const;
  bool has_gpu_events() const { return !gpu_.empty(); }

  // Drops the events that lie far outside the recording, and adds their number to `misplaced`.
  Trace Finish(std::shared_ptr<const NamePool> names, int threads, std::int64_t& misplaced) &&;

 private:
  // The estimated memory for each event. Those for calls and GPU events include what the analysis adds.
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

// Collects the ranks of one file.
class TraceBuilder {
 public:
  // Keyed by label, such as "TP00-DP01". The label is empty in a file with one rank.
  using Ranks = std::map<std::string, RankBuilder, std::less<>>;

  struct Result {
    std::vector<Trace> traces;   // Sorted by label.
    std::int64_t misplaced = 0;  // Events that were dropped for their impossible times.
  };

  explicit TraceBuilder(const Limits& limits = {}) : limits_(limits) {}
  TraceBuilder(const TraceBuilder&) = delete;
  TraceBuilder& operator=(const TraceBuilder&) = delete;

  NamePool& names() { return *names_; }
  RankBuilder& Rank(std::string_view label = "");
  Ranks& ranks() { return ranks_; }

  // Throws LimitExceeded if the events so far, plus `more_bytes`, exceed a limit. Readers call it regularly, so that an
  // oversized file is refused early.
  void CheckLimits(std::int64_t more_bytes = 0) const;

  Result Finish(const std::string& path, int threads = 1);

 private:
  Limits limits_;
  Footprint footprint_;
  std::shared_ptr<NamePool> names_ = std::make_shared<NamePool>();
  Ranks ranks_;
};

}  // namespace stepscope::model
