#include "monitor/inject/cuda_source.h"

#include <cstdlib>

#include "monitor/collect/host_process.h"
#include "monitor/inject/cupti_records.h"

namespace stepscope::inject {
namespace {

using snapshot::State;

constexpr const char* kYieldedReason = "CUPTI is lent to torch.profiler until collection is resumed";

std::string RemedyFor(cupti::Result result) {
  switch (result) {
    case cupti::kMultipleSubscribers:
      return "Another tool, such as Nsight or cuda-gdb, owns CUPTI. Run without it, or pass --no-inject";
    case cupti::kInsufficientPrivileges:
      return "This machine restricts GPU profiling to root";
    default:
      return "Check that the NVIDIA driver works and is at least as new as this CUPTI";
  }
}

}  // namespace

CudaSource::CudaSource(const snapshot::Options& options)
    : collector_(snapshot::Vendor::kCuda, options),
      library_(LoadCupti(options.cupti_library)),
      walker_(driver_),
      clock_(library_.call) {}

void CudaSource::Begin(const snapshot::Options& options) {
  CudaSource& self = *(instance_ = new CudaSource(options));
  self.collector_.Update([&](snapshot::Snapshot& status) {
    status.graph_trace = options.graph_trace;
    status.library = self.library_.path;
    status.library_version = self.library_.version;
  });
  const bool yielded = self.collector_.StartsYielded();
  const bool usable = self.library_.problem.empty();
  const std::lock_guard lock(self.attachment_mutex_);
  if (!usable) {
    self.collector_.SetState(State::kUnavailable, self.library_.problem);
  } else if (yielded) {
    self.collector_.SetState(State::kYielded, kYieldedReason);
  } else {
    self.Attach(false);
  }
  if (collect::Guarded([&] { self.collector_.Start(usable ? &self : nullptr); })) {
    std::atexit([] { collect::Guarded([] { instance_->collector_.Finish(); }); });
  } else if (self.ChangePhase(Phase::kAttached, Phase::kEnded)) {
    self.Detach(false);  // With no thread to publish the figures, collecting would be wasted.
  }
}

std::string CudaSource::TryAttach(bool resuming) {
  const cupti::Functions& call = library_.call;
  const auto failure = [&](const char* step, cupti::Result result) {
    return std::string("CUPTI refused to ") + step + ": " + library_.Describe(result) + ". " + RemedyFor(result);
  };

  // Subscribing is how we learn that another tool owns CUPTI. Records need no subscription.
  const bool whole_graphs = collector_.options().graph_trace == snapshot::GraphTrace::kGraph;
  void* subscriber = nullptr;
  if (const cupti::Result result = call.subscribe(&subscriber, OnEvent, nullptr); result != cupti::kSuccess) {
    // Until August 2026 torch.profiler kept its subscription after stopping.
    if (!resuming || result != cupti::kMultipleSubscribers) return failure("subscribe", result);
    if (whole_graphs)
      collector_.AddNote(
          "torch.profiler kept CUPTI's subscription, so graphs made from now on have no known structure");
  } else if (whole_graphs) {
    subscriber_ = subscriber;
    if (collector_.options().inspect_graphs)
      call.enable_callback(1, subscriber_, cupti::kResourceDomain, cupti::kGraphInstantiated);
    call.enable_callback(1, subscriber_, cupti::kStateDomain, cupti::kFatalError);
  } else {
    // Node mode leaves the subscription free, because torch.profiler records no GPU work if it cannot subscribe.
    call.unsubscribe(subscriber);
  }

  if (!clock_.Claim())
    return "another profiler has changed CUPTI's clock, and it cannot be restored. Restart the engine";
  if (const cupti::Result result = call.register_callbacks(OnBufferRequested, OnBufferCompleted)) {
    return failure("deliver records", result);
  }

  const auto enable = [&](cupti::Kind kind) {
    const cupti::Result result = call.enable(kind);
    if (result == cupti::kSuccess) enabled_.push_back(kind);
    return result;
  };
  if (const cupti::Result result = enable(cupti::Kind::kConcurrentKernel)) return failure("trace kernels", result);
  for (const auto& [kind, what] : {std::pair{cupti::Kind::kMemcpy, "copies"},
                                   {cupti::Kind::kPeerMemcpy, "copies between GPUs"},
                                   {cupti::Kind::kMemset, "memsets"},
                                   {cupti::Kind::kSynchronization, "synchronisations"}}) {
    if (const cupti::Result result = enable(kind)) {
      collector_.AddNote(std::string(what) + " are missing: CUPTI answered " + library_.Describe(result));
    }
  }
  if (whole_graphs) {
    const cupti::Result result = enable(cupti::Kind::kGraphTrace);
    expect_whole_graphs_ = result == cupti::kSuccess;
    const auto mode = result == cupti::kSuccess ? snapshot::GraphTrace::kGraph : snapshot::GraphTrace::kNode;
    collector_.Update([&](snapshot::Snapshot& status) { status.graph_trace = mode; });
    if (result != cupti::kSuccess) {
      collector_.AddNote("graphs are traced node by node, which costs more: CUPTI answered " +
                         library_.Describe(result));
    }
  }
  // This makes CUPTI deliver full buffers even while our own flush is stalled.
  if (call.flush_period != nullptr)
    call.flush_period(static_cast<std::uint32_t>(collector_.options().interval.count()));
  return "";
}

void CudaSource::Attach(bool resuming) {
  collector_.WithTally([](collect::Tally& tally) { tally.Interrupt(); });
  if (const std::string problem = TryAttach(resuming); !problem.empty()) {
    Detach(false);
    collector_.SetState(State::kUnavailable, problem);
    return;
  }
  collector_.Update([&](snapshot::Snapshot& status) {
    // This runs under the collector's lock, so that a fatal error reported meanwhile is not overwritten.
    if (!ChangePhase(Phase::kDetached, Phase::kAttached)) return;
    status.state = State::kCollecting;
    status.reason.clear();
  });
}

void CudaSource::Detach(bool flush) {
  const cupti::Functions& call = library_.call;
  // According to CUPTI's header, turning graph tracing off does not bring back the records of graphs' kernels.
  for (const cupti::Kind kind : enabled_) call.disable(kind);
  if (flush) collector_.FlushForced();
  if (!enabled_.empty() && call.flush_period != nullptr) call.flush_period(0);
  enabled_.clear();
  if (subscriber_ != nullptr) call.unsubscribe(subscriber_);
  subscriber_ = nullptr;
  collector_.WithTally([](collect::Tally& tally) { tally.Interrupt(); });
}

void CudaSource::Yield() {
  const std::lock_guard lock(attachment_mutex_);
  if (phase_ != Phase::kAttached && phase_ != Phase::kDisplaced) return;
  Detach(phase_ == Phase::kAttached);
  if (ChangePhase(Phase::kAttached, Phase::kDetached) || ChangePhase(Phase::kDisplaced, Phase::kDetached)) {
    collector_.SetState(State::kYielded, kYieldedReason);
  }
}

void CudaSource::Resume() {
  const std::lock_guard lock(attachment_mutex_);
  // A process sees only the latest request, so it may have missed the yield before this one.
  if (ChangePhase(Phase::kDisplaced, Phase::kDetached)) Detach(false);
  if (phase_ == Phase::kDetached) Attach(true);
}

void CudaSource::Flush(bool forced) {
  if (phase_ != Phase::kAttached) return;
  if (clock_.WasReplaced()) return HandleDisplacement();
  if (library_.call.flush_all(forced ? cupti::kFlushForced : 0) == cupti::kNotInitialized) {
    return End("CUPTI has shut itself down");  // Without a subscription, this is the only sign of a fatal error.
  }
  CountDropped();
  IdentifyDevices();
}

// Another profiler has taken over CUPTI's buffers. It turns off only the kinds of record that it turned on, so ours
// would go on filling its buffers after its capture. Those that it shares with us are left alone.
void CudaSource::HandleDisplacement() {
  const std::unique_lock lock(attachment_mutex_, std::try_to_lock);  // A yield holds it while it waits for a flush.
  if (!lock || !ChangePhase(Phase::kAttached, Phase::kDisplaced)) return;
  for (const cupti::Kind kind : {cupti::Kind::kSynchronization, cupti::Kind::kGraphTrace}) {
    if (std::erase(enabled_, kind) > 0) library_.call.disable(kind);
  }
  const bool hid_kernels = collector_.options().graph_trace == snapshot::GraphTrace::kGraph;
  collector_.SetState(State::kDisplaced,
                      std::string("another profiler, probably torch.profiler, has taken CUPTI over, and may miss ") +
                          (hid_kernels ? "graph kernels" : "its first kernels") +
                          ". Capture with `stepscope profile --url`, which also resumes collection");
}

void CudaSource::End(const std::string& cause) {
  if (phase_.exchange(Phase::kEnded) != Phase::kEnded)
    collector_.SetState(State::kUnavailable, cause + ". Restart the engine to collect again");
}

void CudaSource::CheckHealth() {
  if (phase_ != Phase::kAttached || !buffers_.IsOverLimit()) return;
  const std::lock_guard lock(attachment_mutex_);
  if (!ChangePhase(Phase::kAttached, Phase::kEnded)) return;
  Detach(false);
  collector_.SetState(
      State::kUnavailable,
      "CUPTI has taken 256 MB of buffers without returning them, so collection was stopped to spare the "
      "engine's memory. Restart the engine to collect again");
}

// CUPTI resets the count when it is read.
void CudaSource::CountDropped() {
  std::size_t dropped = 0;
  if (library_.call.get_dropped_records(nullptr, 0, &dropped) != cupti::kSuccess || dropped == 0) return;
  collector_.WithTally([&](collect::Tally& tally) { tally.losses().dropped += static_cast<std::int64_t>(dropped); });
}

// This runs on our own thread rather than when a context is created, so it also covers contexts created during a yield.
void CudaSource::IdentifyDevices() {
  for (const std::uint32_t device : collector_.WithTally([](auto& tally) { return tally.UnidentifiedDevices(); })) {
    const std::string uuid = driver_.DeviceUuid(device);
    const std::string bus_id = driver_.DeviceBusId(device);
    collector_.WithTally([&](collect::Tally& tally) { tally.Identify(device, uuid, bus_id); });
  }
}

void CudaSource::DescribeGraph(const cupti::GraphData& data, void* context) {
  const std::optional<collect::GraphShape> shape = walker_.Walk(data.graph, context);
  if (walker_.has_given_up())
    collector_.AddNote("the driver did not answer in time, so later graphs have no known structure");
  if (!shape) return;
  const cupti::Functions& call = library_.call;
  std::uint32_t id = 0, executable_id = 0;
  if (call.get_graph_id != nullptr) call.get_graph_id(data.graph, &id);
  if (call.get_graph_executable_id != nullptr) call.get_graph_executable_id(data.executable, &executable_id);
  collector_.WithTally([&](collect::Tally& tally) { tally.graphs().Describe(id, executable_id, *shape); });
}

void CudaSource::OnBufferRequested(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records) {
  *buffer = nullptr;
  collect::Guarded([&] {
    *buffer =
        instance_->collector_.InForkedChild() ? new std::uint8_t[BufferPool::kBufferBytes] : instance_->buffers_.Lend();
  });
  *size = *buffer != nullptr ? BufferPool::kBufferBytes : 0;
  *max_records = 0;
}

void CudaSource::OnBufferCompleted(void*, std::uint32_t, std::uint8_t* buffer, std::size_t, std::size_t valid_size) {
  CudaSource& self = *instance_;
  collect::Guarded([&] {
    if (self.collector_.InForkedChild() || !self.buffers_.IsLent(buffer)) return;
    const bool graph_kernels = valid_size > 0 && CountRecords({buffer, std::min(valid_size, BufferPool::kBufferBytes)},
                                                              self.library_.call, self.clock_, self.collector_);
    self.buffers_.TakeBack(buffer);
    if (self.phase_ == Phase::kAttached) self.CountDropped();
    if (graph_kernels && self.expect_whole_graphs_.exchange(false)) {
      self.collector_.AddNote(
          "CUPTI reports some graphs node by node although whole graphs were asked for, so their time is under "
          "kernels");
    }
  });
}

void CudaSource::OnEvent(void*, std::uint32_t domain, std::uint32_t id, const void* data) {
  CudaSource& self = *instance_;
  if (data == nullptr || self.collector_.InForkedChild()) return;
  collect::Guarded([&] {
    if (domain == cupti::kResourceDomain && id == cupti::kGraphInstantiated) {
      const auto& resource = *static_cast<const cupti::ResourceData*>(data);
      if (resource.descriptor != nullptr)
        self.DescribeGraph(*static_cast<const cupti::GraphData*>(resource.descriptor), resource.context);
    } else if (domain == cupti::kStateDomain && id == cupti::kFatalError) {
      const auto& error = *static_cast<const cupti::StateData*>(data);
      self.End("CUPTI shut itself down after error " + std::to_string(error.result) +
               (error.message != nullptr ? std::string(": ") + error.message : ""));
    }
  });
}

}  // namespace stepscope::inject
