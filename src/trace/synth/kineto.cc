#include "trace/synth/kineto.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "base/core/json_writer.h"

namespace stepscope::synth {
namespace {

constexpr Nanos kBaseTime = 1'767'189'312'000'000'000;
constexpr Nanos kRecordingStart = 7'810'688'000'000'000;  // After the base time.
constexpr int kDevicesPerHost = 8;

std::string Micros(Nanos time) { return fmt::format("{}.{:03}", time / 1000, time % 1000); }
std::string Timestamp(Nanos time) { return Micros(kRecordingStart + time); }

std::string CollectiveArgs(const Collective& collective) {
  return fmt::format(
      R"("Collective name": "{}", "In msg nelems": {}, "Out msg nelems": {}, "Group size": {}, )"
      R"("dtype": "BFloat16", "In split size": "[]", "Out split size": "[]", "Process Group Name": "{}", )"
      R"("Process Group Description": "undefined", "Process Group Ranks": "[{}]")",
      collective.name, collective.elements_in, collective.elements_out, collective.group.ranks.size(),
      collective.group.name, fmt::join(collective.group.ranks, ", "));
}

// No JSON string holds a raw line break, so all of them can be removed.
void RemoveLineBreaks(std::string& text) {
  std::size_t kept = 0;
  bool indenting = false;
  for (const char c : text) {
    indenting = c == '\n' || (indenting && c == ' ');
    if (!indenting) text[kept++] = c;
  }
  text.resize(kept);
}

class KinetoWriter {
 public:
  KinetoWriter(const Options& options, int rank, const Timeline& timeline)
      : options_(options), rank_(rank), timeline_(timeline) {}

  // Events are written in Kineto's order, which is not by time: operators and ranges, then Python frames, then each
  // device event followed by its launch.
  std::string Write() {
    Head();
    const int spans = static_cast<int>(timeline_.spans.size());
    for (int index = 0; index < spans; ++index) OperatorOrRange(index);
    for (int index = 0; stacks_ && index < spans; ++index) PythonFrame(index);
    auto event = timeline_.events.begin();
    for (int call = 0; call < static_cast<int>(timeline_.calls.size()); ++call) {
      for (; event != timeline_.events.end() && event->call == call; ++event) {
        if (!event->missing) OnDevice(*event);
      }
      Runtime(call);
    }
    Tail();
    if (options_.one_line) RemoveLineBreaks(text_);
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void Put(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...);
  }

  void Head() {
    Put("\n{{\n  \"schemaVersion\": 1,\n  \"stepscope_synthetic\": 1,\n  \"deviceProperties\": [");
    for (int id = 0; id < std::min(options_.ranks(), kDevicesPerHost); ++id) {
      Put(R"({}
    {{
      "id": {}, "name": "{}", "totalGlobalMem": {},
      "computeMajor": 9, "computeMinor": {},
      "maxThreadsPerBlock": 1024, "maxThreadsPerMultiprocessor": 2048,
      "regsPerBlock": 65536, "warpSize": {},
      "sharedMemPerBlock": 49152, "numSms": {}
    }})",
          id > 0 ? "," : "", id, rocm_ ? "AMD Instinct MI300X" : "NVIDIA H100 80GB HBM3",
          rocm_ ? 206'141'652'992 : 85'029'158'912, rocm_ ? 4 : 0, rocm_ ? 64 : 32, rocm_ ? 304 : 132);
    }
    Put("\n  ],\n  {},\n",
        rocm_ ? R"("roctracer_version": 4.1, "hip_runtime_version": 70253211, "hip_driver_version": 70253211)"
              : R"("cupti_version": 26, "cuda_runtime_version": 12080, "cuda_driver_version": 12090)");
    if (options_.engine != Engine::kFlashrec) DistributedInfo();
    if (options_.shapes) Put("  \"record_shapes\": 1,\n");
    if (stacks_) Put("  \"with_stack\": 1,\n");
    const std::uint64_t id = Mix(Mix(options_.seed + timeline_.window.end) + rank_);
    Put("  \"trace_id\": \"{:016X}{:016X}\",\n  \"displayTimeUnit\": \"ms\",\n  \"baseTimeNanoseconds\": {},\n", id,
        Mix(id), kBaseTime);
    Put("  \"traceEvents\": [");
  }

  void DistributedInfo() {
    std::vector<Group> groups(1);
    for (int rank = 0; rank < options_.ranks(); ++rank) groups[0].ranks.push_back(rank);
    for (const Axis axis : {Axis::kTensor, Axis::kPipeline, Axis::kData, Axis::kExpert}) {
      groups.push_back(GroupOf(options_, rank_, axis));
    }
    Put(R"(  "distributedInfo": {{"backend": "nccl", "rank": {}, "world_size": {}, "pg_count": {}, "pg_config": [)",
        rank_, options_.ranks(), groups.size());
    for (const Group& group : groups) {
      Put(R"({}{{"pg_name": "{}", "pg_desc": "{}", "backend_config": "cuda:nccl", "pg_size": {}, "ranks": [{}]}})",
          group.name == 0 ? "" : ", ", group.name, group.name == 0 ? "default_pg" : "undefined", group.ranks.size(),
          fmt::format("{}", fmt::join(group.ranks, ", ")));
    }
    Put("]}},\n");
  }

  void Span(std::string_view category, std::string_view name, int pid, int tid, Interval time, std::string_view args) {
    Put(R"(
  {{
    "ph": "X", "cat": "{}", "name": {}, "pid": {}, "tid": {},
    "ts": {}, "dur": {},
    "args": {{
      {}
    }}
  }},)",
        category, JsonString(name), pid, tid, Timestamp(time.start), Micros(time.end - time.start), args);
  }

  void Flow(bool starts, int id, int pid, int tid, Nanos time) {
    Put(R"(
  {{
    "ph": "{}", "id": {}, "pid": {}, "tid": {}, "ts": {},
    "cat": "ac2g", "name": "ac2g"{}
  }},)",
        starts ? "s" : "f", id, pid, tid, Timestamp(time), starts ? "" : R"(, "bp": "e")");
  }

  void Metadata(std::string_view name, int pid, int tid, std::string_view key, std::string_view value) {
    Put(R"(
  {{
    "name": "{}", "ph": "M", "ts": {}, "pid": {}, "tid": {},
    "args": {{
      "{}": "{}"
    }}
  }},)",
        name, Timestamp(timeline_.window.start), pid, tid, key, value);
  }

  void OperatorOrRange(int index) {
    const HostSpan& span = timeline_.spans[index];
    const bool is_operator = span.kind == SpanKind::kOperator;
    if (!is_operator && !(span.kind == SpanKind::kRange && (markers_ || span.name.starts_with("capture_")))) return;
    const bool described = span.collective && !span.collective->name.empty();
    Span(is_operator ? "cpu_op" : "user_annotation", span.name, pid_, pid_, span.time,
         fmt::format(R"("External id": {},"Record function id": 0, {}{}"Ev Idx": {})", index + 1, span.detail,
                     described ? CollectiveArgs(*span.collective) + ", " : "", index));
  }

  void PythonFrame(int index) {
    const HostSpan& span = timeline_.spans[index];
    if (span.kind != SpanKind::kFrame && span.kind != SpanKind::kModule) return;
    std::string name = span.name;
    std::string args = fmt::format(R"("Python parent id": {}, "Python id": {}, )",
                                   span.python_parent < 0 ? "null" : std::to_string(span.python_parent + 1), index + 1);
    if (span.kind == SpanKind::kModule) {
      // Instances are numbered within their class, in the order of their first call.
      auto& instances = modules_[span.name];
      const std::size_t instance = instances.try_emplace(span.detail, instances.size()).first->second;
      name = fmt::format("nn.Module: {}_{}", span.name, instance);
      args += fmt::format(R"("Python module id": {}, )", instance);
    }
    Span("python_function", name, pid_, pid_, span.time, fmt::format(R"({}"Ev Idx": {})", args, index));
  }

  static std::string ExternalId(const HostCall& call) {
    return call.owner < 0 ? "" : fmt::format(R"("External id": {}, )", call.owner + 1);
  }

  void Runtime(int index) {
    const HostCall& call = timeline_.calls[index];
    std::string args = ExternalId(call);
    if (rocm_ && !call.kernel_name.empty()) args += fmt::format(R"("kernel": {}, )", JsonString(call.kernel_name));
    args += fmt::format(R"("correlation": {})", index + 1);
    Span(call.name.starts_with("cuLaunch") ? "cuda_driver" : "cuda_runtime", call.name, pid_, pid_, call.time, args);
    if (call.launches) Flow(true, index + 1, pid_, pid_, call.time.start);
  }

  int StreamOf(bool side) const { return (rocm_ ? 0 : 7) + (side ? 13 : 0); }

  void OnDevice(const DeviceEvent& event) {
    const Kernel& kernel = event.kernel;
    const int stream = StreamOf(event.side_stream);
    const bool node = event.node >= 0;
    std::string args =
        fmt::format(R"({}"device": {}, {}"stream": {}, "correlation": {})", ExternalId(timeline_.calls[event.call]),
                    device_, rocm_ ? "" : R"("context": 1, )", stream, event.call + 1);
    if (kernel.copy_bytes > 0) {
      args += fmt::format(R"(, "bytes": {})", kernel.copy_bytes);
    } else {
      if (rocm_) args += node ? R"(, "kind": "Dispatch Task")" : R"(, "kind": "Dispatch Kernel")";
      if (!rocm_) args += R"(, "registers per thread": 64, "shared memory": 0)";
      if (!rocm_ || !node) args += R"(, "grid": [132, 1, 1], "block": [256, 1, 1])";
      // The profiler takes a collective's args from its operator, which a graph's node lacks.
      if (kernel.collective && !kernel.collective->name.empty() && !node)
        args += ", " + CollectiveArgs(*kernel.collective);
    }
    Span(kernel.copy_bytes > 0 ? "gpu_memcpy" : "kernel", kernel.name, device_, stream, event.time, args);
    Flow(false, event.call + 1, device_, stream, event.time.start);
  }

  void Tail() {
    Metadata("process_name", pid_, 0, "name", "python3");
    Metadata("process_labels", pid_, 0, "labels", "CPU");
    Metadata("thread_name", pid_, pid_, "name", fmt::format("thread {} (python3)", pid_));
    Metadata("process_name", device_, 0, "name", "python3");
    Metadata("process_labels", device_, 0, "labels", fmt::format("GPU {}", device_));
    for (int side = 0; side <= static_cast<int>(options_.side_stream || options_.schedule_stream); ++side) {
      Metadata("thread_name", device_, StreamOf(side), "name", fmt::format("stream {} ", StreamOf(side)));
    }
    const Interval window = timeline_.window;
    Put(R"json(
  {{
    "ph": "X", "cat": "Trace", "ts": {}, "dur": {},
    "pid": "Spans", "tid": "PyTorch Profiler",
    "name": "PyTorch Profiler (0)",
    "args": {{
      "Op count": 0
    }}
  }},
  {{
    "name": "Record Window End", "ph": "i", "s": "g",
    "pid": "", "tid": "", "ts": {}
  }}
  ],
  "traceName": "synthetic.json"
}})json",
        Timestamp(window.start), Micros(window.end - window.start), Timestamp(window.end));
  }

  const Options& options_;
  const int rank_;
  const Timeline& timeline_;
  const bool rocm_ = options_.vendor == Vendor::kRocm;
  const bool stacks_ = options_.stacks && options_.engine != Engine::kTrtllm;
  const bool markers_ = options_.markers && (options_.engine != Engine::kTrtllm || options_.trtllm_marker);
  const int pid_ = 4100 + rank_;
  const int device_ = rank_ % kDevicesPerHost;
  std::map<std::string, std::map<std::string, std::size_t>> modules_;
  std::string text_;
};

}  // namespace

std::string KinetoJson(const Options& options, int rank, const Timeline& timeline) {
  return KinetoWriter(options, rank, timeline).Write();
}

}  // namespace stepscope::synth
