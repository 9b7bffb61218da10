// Each thread takes the next chunk of text, parses it, and adds the result to the trace when its turn comes. Inflating
// and adding are serial. Parsing is parallel, and a chunk stays in the cache of the core that inflated it.
//
// A chunk is cut where an event seems to end, and that guess is checked when its turn comes. If the previous chunk left
// an event unfinished, this chunk's result is discarded, and its text is parsed again after the leftover. The trace
// therefore never depends on where the cuts fell.
#include "trace/kineto/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/core/parallel.h"
#include "base/io/byte_source.h"
#include "trace/kineto/detect.h"
#include "trace/kineto/envelope.h"
#include "trace/kineto/event_parser.h"
#include "trace/kineto/importer.h"

namespace stepscope::kineto {
namespace {

// Text with the padding that the parsers need.
class PaddedText {
 public:
  char* data() { return bytes_.data(); }
  std::string_view view() const { return {bytes_.data(), size_}; }
  std::size_t size() const { return size_; }

  void Resize(std::size_t size) {
    if (size + kTextPadding > bytes_.size()) bytes_.resize(size + kTextPadding);
    size_ = size;
  }
  void Append(std::string_view more) {
    Resize(size_ + more.size());
    more.copy(data() + size_ - more.size(), more.size());
  }
  void DropFront(std::size_t count) {
    std::memmove(data(), data() + count, size_ - count);
    size_ -= count;
  }
  void ShrinkRunsOfZeros() {
    size_ = std::unique(data(), data() + size_, [](char a, char b) { return a == 0 && b == 0; }) - data();
  }

 private:
  std::vector<char> bytes_ = std::vector<char>(kTextPadding);
  std::size_t size_ = 0;
};

constexpr std::size_t kArrayHeadBytes = 16 << 10;

class Reader {
 public:
  Reader(std::string path, const model::ReadOptions& options)
      : path_(std::move(path)), options_(options), importer_(options.limits) {}

  io::SourceState& state() { return state_; }

  std::vector<model::Trace> Read(std::unique_ptr<io::ByteSource> bytes, ReadStatistics* statistics) {
    try {
      ReadEvents(std::move(bytes));
      if (statistics != nullptr) *statistics = {text_bytes_, importer_.counts().events, importer_.counts().slow};
      return Finish();
    } catch (const model::LimitExceeded& limit) {
      throw InputError(fmt::format("{} exceeds a limit on traces: {}. If it is a real trace, capture fewer steps.",
                                   ShownPath(), limit.what()));
    }
  }

  bool ReachesItsEnd(std::unique_ptr<io::ByteSource> bytes) {
    keeps_events_ = false;
    ReadEvents(std::move(bytes));
    return closed_ && ReadClosing(leftover_.view(), opening_.in_object, envelope_).closed;
  }

 private:
  struct Worker {
    PaddedText text;
    Layouts layouts;
    Batch batch;
    std::int64_t turn = 0;
    bool last = false;
  };

  std::string ShownPath() const { return path_ == "-" ? "standard input" : path_; }

  void ReadEvents(std::unique_ptr<io::ByteSource> bytes) {
    source_ = io::Decode(std::move(bytes), state_);
    FindEvents();
    const int threads = exhausted_at_start_ ? 1 : options_.threads;
    ForEachInParallel(threads, threads, [this](std::size_t) { RunWorker(); });
    if (failure_) std::rethrow_exception(failure_);
  }

  // Returns whether more may follow.
  bool ReadInto(PaddedText& text, std::size_t wanted) {
    const std::size_t old_size = text.size();
    text.Resize(old_size + wanted);
    const std::size_t count = source_->Read(text.data() + old_size, wanted);
    text.Resize(old_size + count);
    text_bytes_ += static_cast<std::int64_t>(count);
    if (options_.progress) options_.progress(state_.file_bytes - std::exchange(reported_bytes_, state_.file_bytes));
    const model::Limits& limits = options_.limits;
    if (text_bytes_ > limits.text_bytes) {
      throw model::LimitExceeded(fmt::format("it inflates to over {}", FormatBytes(limits.text_bytes)));
    }
    if (limits.ExceedsRatio(text_bytes_, state_.file_bytes)) {
      throw model::LimitExceeded(fmt::format("it inflates to over {} times its size", limits.compression_ratio));
    }
    return count == wanted;
  }

  void FindEvents() {
    for (std::size_t wanted = std::max<std::size_t>(options_.chunk_bytes, 512);; wanted = unread_.size()) {
      exhausted_at_start_ = !ReadInto(unread_, wanted);
      opening_ = ReadOpening(unread_.view(), envelope_);
      if (opening_.scan == Scan::kDone && !opening_.in_object) array_head_ = unread_.view().substr(0, kArrayHeadBytes);
      if (opening_.scan == Scan::kDone) return unread_.DropFront(opening_.events_at);
      if (opening_.scan == Scan::kDamaged || exhausted_at_start_) Refuse(unread_.view());
      CheckMetadataSize(unread_.size());
    }
  }

  [[noreturn]] void Refuse(std::string_view text) const {
    state_.ThrowIfUnsupported(ShownPath());
    if (!state_.cut.empty()) {
      throw NotATrace(
          fmt::format("{} holds no complete event: {}. Wait until the profiler has written it, or copy or "
                      "capture it again.",
                      ShownPath(), state_.cut));
    }
    throw NotATrace(fmt::format("{} is not a usable trace: {}", ShownPath(), DescribeNonTrace(text, /*named=*/true)));
  }

  void CheckMetadataSize(std::size_t size) const {
    if (size < options_.limits.metadata_bytes) return;
    throw model::LimitExceeded(
        fmt::format("it has over {} MiB outside its events", options_.limits.metadata_bytes >> 20));
  }

  void RunWorker() {
    try {
      Worker worker;
      while (NextChunk(worker)) {
        worker.batch.Clear();
        std::optional<ParseEnd> end;
        try {
          if (!closed_) end = ParseEvents(worker.text.view(), worker.last, worker.layouts, worker.batch);
        } catch (const model::LimitExceeded&) {
          // The chunk may have started inside a string. If the problem is real, the second parse throws again.
        }
        std::unique_lock lock(turn_mutex_);
        turn_changed_.wait(lock, [&] { return turn_ == worker.turn || failure_; });
        if (failure_) return;
        AddChunk(worker, end);
        ++turn_;
        turn_changed_.notify_all();
      }
    } catch (...) {
      const std::lock_guard lock(turn_mutex_);
      if (!failure_) failure_ = std::current_exception();
      turn_changed_.notify_all();
    }
  }

  bool NextChunk(Worker& worker) {
    const std::lock_guard lock(source_mutex_);
    if (exhausted_ || metadata_full_) return false;
    worker.text.Resize(0);
    worker.text.Append(unread_.view());
    unread_.Resize(0);
    exhausted_ = true;  // This stays set if reading throws.
    exhausted_ = exhausted_at_start_ || !ReadInto(worker.text, options_.chunk_bytes);
    if (const std::size_t cut = exhausted_ ? 0 : LastEventBoundary(worker.text.view()); cut > 0) {
      unread_.Append(worker.text.view().substr(cut));
      worker.text.Resize(cut);
    }
    worker.turn = chunks_++;
    worker.last = exhausted_;
    return true;
  }

  void AddChunk(Worker& worker, std::optional<ParseEnd> end) {
    if (closed_) {
      if (!metadata_full_) leftover_.Append(worker.text.view());
      metadata_full_ = leftover_.size() >= options_.limits.metadata_bytes;
      return;
    }
    if (end && leftover_.size() == 0) {
      if (keeps_events_) importer_.Add(worker.batch);
      leftover_.Append(worker.text.view().substr(end->consumed));
    } else {
      leftover_.Append(worker.text.view());
      // A long event is parsed again only when its text has doubled, which keeps the total time linear.
      if (!worker.last && leftover_.size() < std::min(retry_at_, options_.limits.event_bytes)) return;
      worker.batch.Clear();
      end = ParseEvents(leftover_.view(), worker.last, worker.layouts, worker.batch);
      if (keeps_events_) importer_.Add(worker.batch);
      leftover_.DropFront(end->consumed);
    }
    closed_ = end->closed;
    // A crash or a second writer can leave a long run of zeros. It is damage, and must not count as an oversized event.
    if (!closed_ && leftover_.size() >= options_.limits.event_bytes) leftover_.ShrinkRunsOfZeros();
    if (!closed_ && leftover_.size() >= options_.limits.event_bytes) {
      throw model::LimitExceeded(fmt::format("it has an event of over {} MiB", options_.limits.event_bytes >> 20));
    }
    retry_at_ = 2 * leftover_.size();
  }

  std::vector<model::Trace> Finish() {
    if (importer_.counts().events == 0) {
      if (!closed_ && opening_.in_object && state_.cut.empty()) state_.cut = "the file ends early";
      Refuse(array_head_.empty() ? "{" : array_head_);
    }
    const Closing closing = closed_ ? ReadClosing(leftover_.view(), opening_.in_object, envelope_)
                                    : Closing{!opening_.in_object && leftover_.size() == 0};
    if (!closing.closed && closed_) CheckMetadataSize(leftover_.size());
    std::vector<model::Trace> traces = importer_.Finish(path_, envelope_, options_.threads);
    const bool cut = !state_.cut.empty() || !closing.closed;
    for (model::Trace& trace : traces) trace.partial = cut;

    const EventCounts& counts = importer_.counts();
    const auto warn = [&](const char* code, std::int64_t count, const std::string& what) {
      if (count > 0) traces.front().warnings.push_back(Damage(code, fmt::format("{}: {}", ShownPath(), what), count));
    };
    warn("truncated", cut ? 1 : 0,
         fmt::format("{}, so the figures cover only the {} before the cut. Copy or capture it again to get the rest.",
                     state_.cut.empty() ? "the file ends early" : state_.cut, FormatCount(counts.events, "event")));
    warn("bad_checksum", state_.bad_checksum ? 1 : 0,
         "its gzip checksum is wrong, so some names or figures may be wrong too. Copy or capture it again.");
    warn("repaired", counts.repaired,
         fmt::format("repaired invalid JSON in {}. No times are affected.", FormatCount(counts.repaired, "name")));
    warn("repaired", counts.bad_ids,
         fmt::format("ignored {} that should be a whole number, so a kernel may lack its launch, stream or size.",
                     FormatCount(counts.bad_ids, "argument")));
    warn("skipped_events", counts.unlabelled,
         fmt::format("skipped {} without a rank in this merged file.", FormatCount(counts.unlabelled, "event")));
    warn("skipped_events", opening_.metadata_lost || closing.metadata_lost ? 1 : 0,
         "part of its metadata could not be read, so its rank or device may not be known.");
    warn("skipped_events", counts.skipped,
         fmt::format("skipped {} that could not be read.", FormatCount(counts.skipped, "damaged event")));
    warn("skipped_events", closing.more_follows ? 1 : 0,
         "more events follow the end of the trace and were not read. Give each recording a file of its own.");
    warn("bad_timestamps", counts.bad_times,
         fmt::format("left out {} with an impossible start or duration.", FormatCount(counts.bad_times, "event")));
    return traces;
  }

  const std::string path_;
  const model::ReadOptions& options_;
  Envelope envelope_;
  Opening opening_;
  std::string array_head_;  // The start of a bare array, kept to describe the file if it holds no event.
  bool exhausted_at_start_ = false;
  bool keeps_events_ = true;

  std::mutex source_mutex_;  // Guards this group.
  io::SourceState state_;
  std::unique_ptr<io::ByteSource> source_;
  PaddedText unread_;  // The text after the last cut.
  std::int64_t text_bytes_ = 0;
  std::int64_t reported_bytes_ = 0;
  std::int64_t chunks_ = 0;
  bool exhausted_ = false;

  std::atomic<bool> closed_ = false;         // The event array has ended. Only the thread whose turn it is sets this.
  std::atomic<bool> metadata_full_ = false;  // The text after the events has reached the limit on metadata.

  std::mutex turn_mutex_;  // Guards this group.
  std::condition_variable turn_changed_;
  std::int64_t turn_ = 0;
  Importer importer_;
  PaddedText leftover_;  // An unfinished event or, once `closed_` is set, the text after the events.
  std::size_t retry_at_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

std::vector<model::Trace> ReadTraceFile(const std::string& path, const model::ReadOptions& options,
                                        ReadStatistics* statistics) {
  Reader reader(path, options);
  return reader.Read(io::OpenFile(path, reader.state()), statistics);
}

std::vector<model::Trace> ReadTraceBytes(std::string_view bytes, const model::ReadOptions& options,
                                         ReadStatistics* statistics) {
  Reader reader("trace", options);
  return reader.Read(io::OpenBytes(bytes, reader.state()), statistics);
}

bool ReachesItsEnd(const std::string& path) {
  const model::ReadOptions options;
  Reader reader(path, options);
  try {
    return reader.ReachesItsEnd(io::OpenFile(path, reader.state()));
  } catch (const NotATrace&) {
    return false;
  } catch (const model::LimitExceeded&) {
    return true;  // More bytes will not fix it, and reading it will report the problem.
  }
}

}  // namespace stepscope::kineto
