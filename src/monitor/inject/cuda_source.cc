#include "monitor/inject/cuda_source.h"

#include <cstdlib>

#include "monitor/collect/guest.h"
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
    : session_(snapshot::Vendor::kCuda, options),
      library_(LoadCupti(options.cupti_library)),
      walker_(driver_,
              [this](const GraphWalker::Graph& graph, const collect::GraphShape& shape) {
                session_.WithTally(
                    [&](collect::Tally& tally) { tally.graphs().Describe(graph.id, graph.executable_id, shape); });
              }),
      clock_(library_.call) {}

void CudaSource::Begin(const snapshot::Options& options) {
  CudaSource& self = *(instance_ = new CudaSource(options));
  self.session_.Update([&](snapshot::Snapshot& status) {
    status.graph_trace = options.graph_trace;
    status.library = self.library_.path;
    status.library_version = self.library_.version;
  });
  const bool yielded = self.session_.StartsYielded();
  const bool usable = self.library_.problem.empty();
  const std::lock_guard lock(self.attachment_mutex_);
  if (!usable) {
    self.session_.SetState(State::kUnavailable, self.library_.problem);
  } else if (yielded) {
    self.session_.SetState(State::kYielded, kYieldedReason);
  } else {
    self.Attach(false);
  }
  if (collect::Guarded([&] { self.session_.Start(usable ? &self : nullptr); })) {
    std::atexit([] { collect::Guarded([] { instance_->session_.Finish(); }); });
  } else if (self.Move(Phase::kAttached, Phase::kEnded)) {
    self.Detach(false);  // With no thread to publish, collecting would be pure cost.
  }
}

std::string CudaSource::TryAttach(bool resuming) {
  const cupti::Functions& call = library_.call;
  const auto failure = [&](const char* step, cupti::Result result) {
    return std::string("CUPTI refused to ") + step + ": " + library_.Describe(result) + ". " + RemedyFor(result);
  };

  void* subscriber = nullptr;
  if (const cupti::Result result = call.subscribe(&subscriber, OnEvent, nullptr); result == cupti::kSuccess) {
    subscriber_ = subscriber;
    // None is needed for the totals. A graph is read only if we hear of its end; old versions lack the last.
    if (call.enable_callback(1, subscriber_, cupti::kResourceDomain, cupti::kGraphEnding) == cupti::kSuccess)
      call.enable_callback(1, subscriber_, cupti::kResourceDomain, cupti::kGraphInstantiated);
    call.enable_callback(1, subscriber_, cupti::kStateDomain, cupti::kFatalError);
  } else if (resuming && result == cupti::kMultipleSubscribers) {
    // Until August 2026 torch.profiler kept its subscription after stopping. Records need none.
    session_.AddNote("torch.profiler kept CUPTI's subscription, so graphs made from now on have no known structure");
  } else {
    return failure("subscribe", result);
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
      session_.AddNote(std::string(what) + " are missing: CUPTI answered " + library_.Describe(result));
    }
  }
  if (session_.options().graph_trace == snapshot::GraphTrace::kGraph) {
    const cupti::Result result = enable(cupti::Kind::kGraphTrace);
    expect_whole_graphs_ = result == cupti::kSuccess;
    const auto mode = result == cupti::kSuccess ? snapshot::GraphTrace::kGraph : snapshot::GraphTrace::kNode;
    session_.Update([&](snapshot::Snapshot& status) { status.graph_trace = mode; });
    if (result != cupti::kSuccess) {
      session_.AddNote("graphs are traced node by node, which costs more: CUPTI answered " + library_.Describe(result));
    }
  }
  // Delivers the full buffers even while our own flush is stalled.
  if (call.flush_period != nullptr) call.flush_period(static_cast<std::uint32_t>(session_.options().interval.count()));
  return "";
}

void CudaSource::Attach(bool resuming) {
  session_.WithTally([](collect::Tally& tally) { tally.Interrupt(); });
  if (const std::string problem = TryAttach(resuming); !problem.empty()) {
    Detach(false);
    session_.SetState(State::kUnavailable, problem);
    return;
  }
  session_.Update([&](snapshot::Snapshot& status) {
    // Under the session's lock, so that a fatal error reported meanwhile is not overwritten.
    if (!Move(Phase::kDetached, Phase::kAttached)) return;
    status.state = State::kCollecting;
    status.reason.clear();
  });
}

void CudaSource::Detach(bool flush) {
  const cupti::Functions& call = library_.call;
  // By CUPTI's header, turning graph tracing off does not bring the graphs' kernels back.
  for (const cupti::Kind kind : enabled_) call.disable(kind);
  if (flush) session_.FlushForced();
  if (!enabled_.empty() && call.flush_period != nullptr) call.flush_period(0);
  enabled_.clear();
  if (subscriber_ != nullptr) {
    call.enable_callback(0, subscriber_, cupti::kResourceDomain, cupti::kGraphInstantiated);
    FinishWalks();
    call.unsubscribe(subscriber_);
  }
  subscriber_ = nullptr;
  session_.WithTally([](collect::Tally& tally) { tally.Interrupt(); });
}

void CudaSource::Yield() {
  const std::lock_guard lock(attachment_mutex_);
  if (phase_ != Phase::kAttached && phase_ != Phase::kDisplaced) return;
  Detach(phase_ == Phase::kAttached);
  if (Move(Phase::kAttached, Phase::kDetached) || Move(Phase::kDisplaced, Phase::kDetached)) {
    session_.SetState(State::kYielded, kYieldedReason);
  }
}

void CudaSource::Resume() {
  const std::lock_guard lock(attachment_mutex_);
  // A process sees only the latest request, so it may have missed the yield before this one.
  if (Move(Phase::kDisplaced, Phase::kDetached)) Detach(false);
  if (phase_ == Phase::kDetached) Attach(true);
}

void CudaSource::Flush(bool forced) {
  if (phase_ != Phase::kAttached) return;
  if (!forced && clock_.WasReplaced()) {
    // From here on CUPTI is left alone, so as not to disturb the other profiler.
    if (!Move(Phase::kAttached, Phase::kDisplaced)) return;
    session_.SetState(State::kDisplaced,
                      "another profiler, probably torch.profiler, has taken CUPTI over, and its trace may lack graph "
                      "kernels. Capture with `stepscope profile --url`, which also resumes collection");
    return;
  }
  FinishWalks();
  library_.call.flush_all(forced ? cupti::kFlushForced : 0);
  CountDropped();
  IdentifyDevices();
}

void CudaSource::Watch() {
  if (phase_ != Phase::kAttached || !buffers_.Overdrawn()) return;
  const std::lock_guard lock(attachment_mutex_);
  if (!Move(Phase::kAttached, Phase::kEnded)) return;
  Detach(false);
  session_.SetState(State::kUnavailable,
                    "CUPTI has taken 256 MB of buffers without returning them, so collection was stopped to spare the "
                    "engine's memory. Restart the engine to collect again");
}

// CUPTI resets the count when it is read.
void CudaSource::CountDropped() {
  std::size_t dropped = 0;
  if (library_.call.get_dropped_records(nullptr, 0, &dropped) != cupti::kSuccess || dropped == 0) return;
  session_.WithTally([&](collect::Tally& tally) { tally.losses().dropped += static_cast<std::int64_t>(dropped); });
}

// On our own thread and not when a context is made, so that contexts made during a yield are covered too.
void CudaSource::IdentifyDevices() {
  for (const std::uint32_t device : session_.WithTally([](auto& tally) { return tally.UnidentifiedDevices(); })) {
    const std::string uuid = driver_.DeviceUuid(device);
    const std::string bus_id = driver_.DeviceBusId(device);
    session_.WithTally([&](collect::Tally& tally) { tally.Identify(device, uuid, bus_id); });
  }
}

void CudaSource::DescribeGraph(const cupti::GraphData& data, void* context) {
  const cupti::Functions& call = library_.call;
  GraphWalker::Graph graph{data.graph, context};
  if (call.get_graph_id != nullptr) call.get_graph_id(data.graph, &graph.id);
  if (call.get_graph_executable_id != nullptr) call.get_graph_executable_id(data.executable, &graph.executable_id);
  walker_.Add(graph);
}

void CudaSource::FinishWalks() {
  if (!walker_.Finish()) session_.AddNote("the driver did not answer in time, so later graphs have no known structure");
}

void CudaSource::OnBufferRequested(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records) {
  *buffer = nullptr;
  collect::Guarded([&] {
    *buffer =
        instance_->session_.InForkedChild() ? new std::uint8_t[BufferPool::kBufferBytes] : instance_->buffers_.Lend();
  });
  *size = *buffer != nullptr ? BufferPool::kBufferBytes : 0;
  *max_records = 0;
}

void CudaSource::OnBufferCompleted(void*, std::uint32_t, std::uint8_t* buffer, std::size_t, std::size_t valid_size) {
  CudaSource& self = *instance_;
  collect::Guarded([&] {
    if (self.session_.InForkedChild() || !self.buffers_.IsLent(buffer)) return;
    self.FinishWalks();  // Replays are counted under their graphs' structures.
    const bool graph_kernels = valid_size > 0 && CountRecords({buffer, std::min(valid_size, BufferPool::kBufferBytes)},
                                                              self.library_.call, self.clock_, self.session_);
    self.buffers_.TakeBack(buffer);
    if (self.phase_ == Phase::kAttached) self.CountDropped();
    if (graph_kernels && self.expect_whole_graphs_.exchange(false)) {
      self.session_.AddNote(
          "CUPTI reports some graphs node by node although whole graphs were asked for, so their time is under "
          "kernels");
    }
  });
}

void CudaSource::OnEvent(void*, std::uint32_t domain, std::uint32_t id, const void* data) {
  CudaSource& self = *instance_;
  if (data == nullptr || self.session_.InForkedChild()) return;
  collect::Guarded([&] {
    if (domain == cupti::kResourceDomain && id == cupti::kGraphInstantiated) {
      const auto& resource = *static_cast<const cupti::ResourceData*>(data);
      if (resource.descriptor != nullptr)
        self.DescribeGraph(*static_cast<const cupti::GraphData*>(resource.descriptor), resource.context);
    } else if (domain == cupti::kResourceDomain && id == cupti::kGraphEnding) {
      self.FinishWalks();  // PyTorch destroys a graph as soon as it has instantiated it.
    } else if (domain == cupti::kStateDomain && id == cupti::kFatalError) {
      const auto& error = *static_cast<const cupti::StateData*>(data);
      self.phase_ = Phase::kEnded;
      self.session_.SetState(State::kUnavailable,
                             "CUPTI shut itself down after error " + std::to_string(error.result) +
                                 (error.message != nullptr ? std::string(": ") + error.message : "") +
                                 ". Restart the engine to collect again");
    }
  });
}

}  // namespace stepscope::inject
