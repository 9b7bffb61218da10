#include "monitor/collect/collector.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "monitor/collect/host_process.h"
#include "monitor/snapshot/writer.h"

namespace stepscope::collect {
namespace {

constexpr std::chrono::milliseconds kRequestPoll{100};
// A healthy flush takes milliseconds. Waiting for it puts its records into this snapshot instead of the next.
constexpr std::chrono::milliseconds kFlushWait{100};
constexpr std::chrono::seconds kForcedFlushWait{2};
constexpr std::chrono::seconds kExitWait{3};
constexpr std::chrono::seconds kStalledAfter{1};

}  // namespace

Collector::Collector(snapshot::Vendor vendor, snapshot::Options options)
    : options_(std::move(options)),
      process_(snapshot::ThisProcess()),
      status_{.process = process_, .vendor = vendor, .rank = RankFromEnvironment(), .start_ns = snapshot::EpochNs()} {}

// Unlike a pthread_atfork handler, this also notices a child made by a bare clone.
bool Collector::InForkedChild() const { return getpid() != process_.pid; }

bool Collector::StartsYielded() {
  const snapshot::Request request = snapshot::ReadRequest(options_.folder).value_or(snapshot::Request{});
  request_taken_ = request.number;
  Update([&](snapshot::Snapshot& status) { status.acknowledged = request.number; });
  return request.yield;
}

void Collector::Start(Source* source) {
  source_ = source;
  if (source_ != nullptr) {
    flusher_.Start("stepscope-flush");
    controller_.Start("stepscope-yield");
  }
  const std::lock_guard lock(mutex_);
  StartThread("stepscope", [this] { Run(); });
  running_ = true;
}

void Collector::SetState(snapshot::State state, std::string reason) {
  Update([&](snapshot::Snapshot& status) {
    status.state = state;
    status.reason = std::move(reason);
  });
}

void Collector::AddNote(const std::string& note) {
  Update([&](snapshot::Snapshot& status) {
    if (std::find(status.notes.begin(), status.notes.end(), note) == status.notes.end()) status.notes.push_back(note);
  });
}

bool Collector::FlushForced() {
  const Clock::time_point deadline = Clock::now() + kForcedFlushWait;
  return flusher_.Post([this] { source_->Flush(true); }, deadline) && flusher_.AwaitIdle(deadline);
}

// Our own thread does the work, because the exiting thread may hold one of the vendor's locks and can take signals.
void Collector::Finish() {
  if (InForkedChild()) return;
  std::unique_lock lock(mutex_);
  finishing_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, kExitWait, [&] { return !running_; });
}

void Collector::FollowRequest() {
  const std::optional<snapshot::Request> request = snapshot::ReadRequest(options_.folder);
  if (!request || request->number <= request_taken_) return;
  const auto carry_out = [this, request = *request] {
    if (source_ != nullptr) request.yield ? source_->Yield() : source_->Resume();
    Update([&](snapshot::Snapshot& status) { status.acknowledged = request.number; });
  };
  if (source_ == nullptr) {
    carry_out();
  } else if (!controller_.Post(carry_out, Clock::now() + kFlushWait)) {
    return;
  }
  request_taken_ = request->number;
}

void Collector::Publish(bool final) {
  snapshot::Snapshot snapshot;
  {
    // The status is copied before the figures, so that a snapshot that acknowledges a yield holds all earlier records.
    const std::lock_guard lock(mutex_);
    snapshot = status_;
  }
  snapshot.figures = WithTally([&](Tally& tally) {
    if (final) tally.Interrupt();
    return tally.Read();
  });
  snapshot.final = final;
  snapshot.updated_ns = snapshot::EpochNs();
  snapshot.title = ProcessTitle();
  if (const int rank = RankFromTitle(snapshot.title); rank >= 0) snapshot.rank = rank;
  if (flusher_.BusyFor() >= kStalledAfter) {
    snapshot.notes.emplace_back("a flush has stalled, so records arrive only as their buffers fill");
  }

  if (snapshot::Publish(options_.folder, snapshot) == ENOENT && !folder_gone_ && source_ != nullptr && !final) {
    // The wrapper has ended and nobody will read the figures, so the engine should stop paying for them.
    folder_gone_ = controller_.Post([this] { source_->Yield(); }, Clock::now() + kFlushWait);
  }
}

void Collector::Run() {
  Clock::time_point next_flush = Clock::now() + options_.interval;
  std::unique_lock lock(mutex_);
  while (!finishing_) {
    const bool dirty = std::exchange(dirty_, false);
    lock.unlock();
    Guarded([&] {
      FollowRequest();
      const bool due = Clock::now() >= next_flush;
      if (due) {
        next_flush = Clock::now() + options_.interval;
        if (source_ != nullptr) controller_.Post([this] { source_->CheckHealth(); });
        if (source_ != nullptr && flusher_.Post([this] { source_->Flush(false); })) {
          flusher_.AwaitIdle(Clock::now() + kFlushWait);
        }
      }
      if (due || dirty) Publish(false);
    });
    lock.lock();
    changed_.wait_until(lock, std::min(next_flush, Clock::now() + kRequestPoll), [&] { return dirty_ || finishing_; });
  }
  lock.unlock();
  Guarded([&] {
    if (source_ != nullptr) FlushForced();
    Publish(true);
  });
  lock.lock();
  running_ = false;
  changed_.notify_all();
}

}  // namespace stepscope::collect
