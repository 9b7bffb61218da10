// What the shipped library costs for each record, and whether its memory stays flat, against the CUPTI double.
// This is our own aggregation only. What CUPTI costs an engine can be measured only on a GPU: tests/gpu/run.
// Exits with 1 if the target is missed, a total is wrong or nothing could be measured.
#include <benchmark/benchmark.h>

#include <ctime>
#include <string>

#include "monitor/snapshot/system.h"
#include "tests/standin/engine_process.h"

namespace stepscope::standin {
namespace {

constexpr int kMostNsPerRecord = 100;
constexpr std::int64_t kRecordsPerRound = 5'000'000;

// Google Benchmark's own exit status is 0 whatever its benchmarks report.
bool any_failed = false;

void Fail(benchmark::State& state, const char* reason) {
  any_failed = true;
  state.SkipWithError(reason);
}

std::int64_t CpuNs(pid_t process) {
  clockid_t clock{};
  timespec time{};
  clock_getcpuclockid(process, &clock);
  clock_gettime(clock, &time);
  return std::int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

double ResidentMegabytes(pid_t process) {
  const std::string status = snapshot::ReadPlainFile("/proc/" + std::to_string(process) + "/status").value();
  return std::stod(status.substr(status.find("VmRSS:") + 6)) / 1024;
}

// An engine that makes kernel records as fast as the library takes them, and publishes once a second.
class Flooded {
 public:
  Flooded() : engine_(folder_, {.graph_trace = snapshot::GraphTrace::kNode, .interval = std::chrono::seconds(1)}) {
    engine_.Run(HasCuda(13) ? "cuda 13\ninit" : "cuda 12\ninit");
  }

  // The CPU time of the whole process, less that spent making the records. So it includes publishing, and the
  // double's hand-over and stepping through each buffer. Waits until a snapshot holds every record.
  std::int64_t Round(const std::string& shape) {
    const std::int64_t before = CpuNs(engine_.pid());
    const std::int64_t making = std::stoll(engine_.Run("flood " + std::to_string(kRecordsPerRound) + " " + shape));
    sent_ += kRecordsPerRound;
    last_ = engine_.Await([&](const snapshot::Snapshot& now) { return now.figures.records == sent_; });
    return CpuNs(engine_.pid()) - before - making;
  }

  bool Exact() const { return last_.figures.devices.at(0).busy_ns == sent_ * 2000; }
  double megabytes() const { return ResidentMegabytes(engine_.pid()); }

 private:
  snapshot::Folder folder_;
  EngineProcess engine_;
  std::int64_t sent_ = 0;
  snapshot::Snapshot last_;
};

bool CanRun(benchmark::State& state) {
  if (!HasCuda(12) && !HasCuda(13)) Fail(state, "needs NVIDIA's headers: run scripts/cupti, then cmake again");
  return HasCuda(12) || HasCuda(13);
}

void CostPerRecord(benchmark::State& state) {
  if (!CanRun(state)) return;
  Flooded engine;
  std::string shape;
  for (int argument = 0; argument < 4; ++argument) shape += std::to_string(state.range(argument)) + " ";
  std::int64_t cpu_ns = 0;
  while (state.KeepRunning()) cpu_ns += engine.Round(shape);
  const double per_record = static_cast<double>(cpu_ns) / kRecordsPerRound / state.iterations();
  state.counters["cpu_ns_per_record"] = per_record;
  // A label, since an error would hide the figure.
  const bool met = per_record <= kMostNsPerRecord;
  state.SetLabel("at most " + std::to_string(kMostNsPerRecord) + " ns: " + (met ? "met" : "MISSED"));
  if (!met) any_failed = true;
  if (!engine.Exact()) Fail(state, "busy time is wrong");
}
BENCHMARK(CostPerRecord)
    ->ArgNames({"names", "name_bytes", "streams", "inline"})
    // The public traces have up to 85 kernels, with names of 175 to 450 bytes on average.
    ->Args({85, 400, 1, 1})
    ->Args({85, 400, 4, 1})
    // Adds the mock's cost of waking a worker thread for each buffer, and of moving it between cores.
    ->Args({85, 400, 4, 0})
    // Harsher than any of them: only the longest names, and no kernel twice in a buffer.
    ->Args({200, 1350, 4, 1})
    ->Args({2000, 150, 4, 1})
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);

void MemoryOver50MillionRecords(benchmark::State& state) {
  if (!CanRun(state)) return;
  Flooded engine;
  state.counters["MB_at_0M"] = engine.megabytes();
  for (std::int64_t millions = 5; state.KeepRunning(); millions += 5) {
    engine.Round("85 400 4");
    if (millions == 5 || millions % 25 == 0)
      state.counters["MB_at_" + std::to_string(millions) + "M"] = engine.megabytes();
  }
  if (!engine.Exact()) Fail(state, "busy time is wrong");
}
BENCHMARK(MemoryOver50MillionRecords)->Iterations(10)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace stepscope::standin

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const bool any_ran = benchmark::RunSpecifiedBenchmarks() > 0;
  benchmark::Shutdown();
  return any_ran && !stepscope::standin::any_failed ? 0 : 1;
}
