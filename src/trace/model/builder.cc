#include "trace/model/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "base/core/text.h"
#include "trace/model/finish.h"

namespace stepscope::model {
namespace {

// The memory of the empty deques and the map nodes.
constexpr std::int64_t kBytesOfThreadOrRank = 2400;

// Sorts a table by its keys. Returns the new row of each old row.
template <typename RowsByKey, typename T>
std::vector<Row> OrderByKey(const RowsByKey& rows_by_key, std::vector<T>& table) {
  std::vector<Row> new_rows(table.size());
  std::vector<T> ordered;
  ordered.reserve(table.size());
  for (const auto& [key, row] : rows_by_key) {
    new_rows[row] = static_cast<Row>(ordered.size());
    ordered.push_back(std::move(table[row]));
  }
  table.swap(ordered);
  return new_rows;
}

// Keeps only the collectives that GPU events refer to, in the events' order.
void KeepUsedCollectives(Trace& trace) {
  if (trace.collectives.empty()) return;
  std::vector<Collective> used;
  std::vector<Row> new_rows(trace.collectives.size(), kNoRow);
  for (GpuEvent& event : trace.gpu) {
    if (event.collective == kNoRow) continue;
    Row& row = new_rows[event.collective];
    if (row == kNoRow) {
      row = static_cast<Row>(used.size());
      used.push_back(trace.collectives[event.collective]);
    }
    event.collective = row;
  }
  trace.collectives = std::move(used);
}

void GuessVendor(Trace& trace) {
  std::string& vendor = trace.metadata.vendor;
  if (!vendor.empty() || trace.calls.empty()) return;
  const std::string_view call = trace[trace.calls.front().name];
  if (call.starts_with("hip")) vendor = "amd";
  if (call.starts_with("cu")) vendor = "nvidia";
  if (call.starts_with("ur") || call.starts_with("ze")) vendor = "intel";
}

}  // namespace

Row RankBuilder::ThreadRow(std::string_view pid, std::string_view tid) {
  std::vector<Thread>& threads = trace_.threads;
  const auto [entry, is_new] = thread_rows_.try_emplace({ValidUtf8(pid), ValidUtf8(tid)}, threads.size());
  if (!is_new) return entry->second;
  // A deque's move constructor may throw, so a vector that grew by itself would copy every frame.
  if (threads.size() == threads.capacity()) {
    std::vector<Thread> larger;
    larger.reserve(threads.size() * 2 + 4);
    std::move(threads.begin(), threads.end(), std::back_inserter(larger));
    threads.swap(larger);
  }
  const Thread& thread = threads.emplace_back(Thread{entry->first.first, entry->first.second});
  footprint_.bytes += kBytesOfThreadOrRank + 2 * (std::ssize(thread.pid) + std::ssize(thread.tid));
  ++footprint_.threads_and_streams;
  return entry->second;
}

Row RankBuilder::StreamRow(Stream stream) {
  const auto [entry, is_new] = stream_rows_.try_emplace({stream.device, stream.id}, trace_.streams.size());
  if (is_new) {
    trace_.streams.push_back(stream);
    ++footprint_.threads_and_streams;
  }
  return entry->second;
}

void RankBuilder::AddGpuEvent(Stream stream, GpuEvent event) {
  const bool as_before = !gpu_.empty() && trace_.streams[gpu_.back().stream] == stream;
  event.stream = as_before ? gpu_.back().stream : StreamRow(stream);
  Add(gpu_, event, kGpuEventBytes);
}

Row RankBuilder::AddCollective(const Collective& collective) {
  Add(trace_.collectives, collective, kGpuEventBytes);
  return static_cast<Row>(trace_.collectives.size() - 1);
}

std::int64_t RankBuilder::host_events() const {
  std::size_t count = calls_.size();
  for (const Thread& thread : trace_.threads) {
    count += thread.frames.size() + thread.operators.size() + thread.annotations.size();
  }
  return static_cast<std::int64_t>(count);
}

Trace RankBuilder::Finish(std::shared_ptr<const NamePool> names, int threads, std::int64_t& misplaced) && {
  trace_.names = std::move(names);
  misplaced += OrderEvents(trace_, calls_, gpu_, threads);
  LinkLaunches(trace_, collective_of_operator_);
  // Renumber the threads, streams and collectives, so that the trace does not depend on the order in which events came.
  const std::vector<Row> thread_rows = OrderByKey(thread_rows_, trace_.threads);
  const std::vector<Row> stream_rows = OrderByKey(stream_rows_, trace_.streams);
  for (Call& call : trace_.calls) call.thread = thread_rows[call.thread];
  for (GpuEvent& event : trace_.gpu) event.stream = stream_rows[event.stream];
  KeepUsedCollectives(trace_);
  GuessVendor(trace_);
  return std::move(trace_);
}

RankBuilder& TraceBuilder::Rank(std::string_view label) {
  if (const auto known = ranks_.find(label); known != ranks_.end()) return known->second;
  footprint_.bytes += kBytesOfThreadOrRank + 2 * std::ssize(label);
  ++footprint_.threads_and_streams;
  return ranks_.try_emplace(std::string(label), footprint_).first->second;
}

void TraceBuilder::CheckLimits(std::int64_t more_bytes) const {
  if (names_->size() > limits_.names) {
    throw LimitExceeded(fmt::format("it has over {} distinct names", limits_.names));
  }
  if (footprint_.threads_and_streams > limits_.threads_and_streams) {
    throw LimitExceeded(fmt::format("it has over {} threads and streams", limits_.threads_and_streams));
  }
  if (footprint_.bytes + more_bytes + static_cast<std::int64_t>(names_->bytes()) > limits_.memory_bytes) {
    throw LimitExceeded(fmt::format("its events need over {} of memory (--max-memory raises this limit)",
                                    FormatBytes(limits_.memory_bytes)));
  }
}

TraceBuilder::Result TraceBuilder::Finish(const std::string& path, int threads) {
  Result result;
  result.traces.reserve(ranks_.size());
  for (auto& [label, rank] : ranks_) {
    Trace& trace = result.traces.emplace_back(std::move(rank).Finish(names_, threads, result.misplaced));
    trace.path = path;
    trace.metadata.rank_label = ValidUtf8(label);
  }
  ranks_.clear();
  return result;
}

}  // namespace stepscope::model
