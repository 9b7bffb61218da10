// Real traces, turned back into the records that made them, must give the totals that the offline analysis gives.
#include <fmt/format.h>

#include <map>

#include "base/core/files.h"
#include "base/core/json.h"
#include "base/core/text.h"
#include "tests/monitor/inject/support.h"
#include "tests/support/program.h"
#include "trace/kineto/reader.h"

namespace stepscope::inject_test {
namespace {

struct GpuTotals {
  std::int64_t events = 0;
  std::int64_t total_ns = 0;
  std::int64_t busy_ns = 0;
  bool operator==(const GpuTotals&) const = default;
  friend void PrintTo(const GpuTotals& totals, std::ostream* out) {
    *out << totals.events << " events, " << totals.total_ns << " ns, busy " << totals.busy_ns;
  }
};

GpuTotals TotalsOf(const Figures& figures) {
  GpuTotals totals;
  for (const Total& sum : {Sum(figures.kernels), Sum(figures.copies), Sum(figures.memsets)}) {
    totals.events += sum.count;
    totals.total_ns += sum.total_ns;
  }
  for (const snapshot::Device& device : figures.devices) totals.busy_ns += device.busy_ns;
  return totals;
}

struct Recording {
  std::string script;
  std::vector<std::int64_t> replay_spans;
  GpuTotals eager;  // Without busy time.
  std::map<std::string, std::int64_t> kernel_ns;
};

std::string RecordCommand(const model::Trace& trace, const model::GpuEvent& event) {
  const Nanos origin = trace.gpu.front().start;
  const std::string where =
      fmt::format("{} {} {}", trace.streams[event.stream].device, event.start - origin, event.end() - origin);
  if (event.kind == model::GpuKind::kKernel) return fmt::format("kernel {} {}\n", where, trace[event.name]);
  return fmt::format("{} {} 3 {}\n", event.kind == model::GpuKind::kMemcpy ? "copy" : "memset", where, event.bytes);
}

// The work of one graph launch is one replay. Each gets a grid of its own, so that its span shows as a variant.
Recording RecordingOf(const std::string& path) {
  const model::Trace trace = kineto::ReadTraceFile(path).at(0);
  Recording recording;
  std::map<model::Row, std::vector<const model::GpuEvent*>> launches;
  for (const model::GpuEvent& event : trace.gpu) {
    if (event.kind == model::GpuKind::kKernel) recording.kernel_ns[std::string(trace[event.name])] += event.duration;
    if (event.call != model::kNoRow && Contains(trace[trace.calls[event.call].name], "GraphLaunch")) {
      launches[event.call].push_back(&event);
    } else {
      recording.script += RecordCommand(trace, event);
      ++recording.eager.events;
      recording.eager.total_ns += event.duration;
    }
  }
  // Coming after all the eager work, the replays also arrive far out of order.
  for (const auto& [call, events] : launches) {
    std::string work;
    Nanos end = events.front()->end();
    recording.script += fmt::format("node {0} kernel {0} marker\n", call + 1);
    for (const model::GpuEvent* event : events) {
      if (event->kind == model::GpuKind::kKernel)
        recording.script += fmt::format("node {} kernel 1 {}\n", call + 1, trace[event->name]);
      work += RecordCommand(trace, *event);
      end = std::max(end, event->end());
    }
    recording.script += fmt::format("instantiate {0}\nlaunch {0} {1}\n{2}end\n", call + 1,
                                    trace.streams[events.front()->stream].device, work);
    recording.replay_spans.push_back(end - events.front()->start);
  }
  return recording;
}

class Replay : public CudaTest {
 protected:
  Figures PlayRecording(const Recording& recording, snapshot::GraphTrace mode) {
    const Snapshot last =
        Play(Load() + "referee " + Cupti("real") + "\ninit\n" + recording.script, {.graph_trace = mode});
    EXPECT_EQ(last.figures.losses, Losses{});
    return last.figures;
  }

  // Returns the totals of node mode.
  GpuTotals CheckBothModes(const Recording& recording) {
    const Figures whole = PlayRecording(recording, snapshot::GraphTrace::kGraph);
    std::vector<std::int64_t> spans;
    for (const snapshot::Graph& graph : whole.graphs) {
      EXPECT_EQ(Sum(graph.variants).total_ns, graph.total.total_ns);
      for (const Total& variant : graph.variants) spans.push_back(variant.total_ns);
    }
    std::vector<std::int64_t> expected = recording.replay_spans;
    std::sort(spans.begin(), spans.end());
    std::sort(expected.begin(), expected.end());
    EXPECT_EQ(spans, expected);
    EXPECT_EQ(TotalsOf(whole).events, recording.eager.events);
    EXPECT_EQ(TotalsOf(whole).total_ns, recording.eager.total_ns);

    const Figures nodes = PlayRecording(recording, snapshot::GraphTrace::kNode);
    std::map<std::string, std::int64_t> kernel_ns;
    for (const Total& kernel : nodes.kernels) kernel_ns[kernel.name] = kernel.total_ns;
    EXPECT_EQ(kernel_ns, recording.kernel_ns);
    return TotalsOf(nodes);
  }

  static GpuTotals Triage(const std::string& path) {
    const test::Outcome outcome = test::RunStepscope({"triage", path, "--format", "json"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    const Json gpu = Json::parse(outcome.out).at("traces").at(0).at("gpu");
    return {gpu.at("events"), gpu.at("total_ns"), gpu.at("busy_ns")};
  }
};
FOR_BOTH_CUDAS(Replay);

#ifdef WITHOUT_PROGRAM
constexpr bool kHasProgram = false;
#else
constexpr bool kHasProgram = true;
#endif

TEST_P(Replay, ASyntheticRunGivesTriagesTotals) {
  if (!kHasProgram) GTEST_SKIP() << "needs `stepscope triage`, which is not built for TSan";
  const std::filesystem::path run = scratch_.path() / "run";
  ASSERT_EQ(test::RunStepscope({"sample", run, "--ranks", "1", "--layers", "2", "--steps", "4"}).status, 0);
  const auto trace = std::find_if(std::filesystem::directory_iterator(run), {},
                                  [](const auto& file) { return file.path().extension() == ".gz"; });
  ASSERT_NE(trace, std::filesystem::directory_iterator());
  const Recording recording = RecordingOf(trace->path());
  EXPECT_EQ(recording.replay_spans.size(), 3U);
  EXPECT_EQ(CheckBothModes(recording), Triage(trace->path()));
}

TEST_P(Replay, PublicTracesGiveTheReferenceTotalsAndTriages) {
  SKIP_WITHOUT_DATA();
  std::size_t replays = 0;
  const std::string table = ReadFile(test::DataPath("traces/expected.tsv"));
  for (const std::string_view line : Split(Trim(table), '\n')) {
    const std::vector<std::string_view> cells = Split(line, '\t');
    if (cells[1] == "events" || cells[1] == "0") continue;
#ifndef NDEBUG
    // Unoptimised, all of them would take a minute.
    if (!cells[0].starts_with("sglang_decode/s")) continue;
#endif
    SCOPED_TRACE(cells[0]);
    const std::string path = test::DataPath("traces") / cells[0];
    const auto number = [&](int column) { return std::stoll(std::string(cells[column])); };
    const Recording recording = RecordingOf(path);
    const GpuTotals live = CheckBothModes(recording);
    EXPECT_EQ(live, (GpuTotals{number(1), number(2), number(3)}));
    if (kHasProgram) {
      EXPECT_EQ(live, Triage(path));
    }
    replays += recording.replay_spans.size();
  }
  EXPECT_GT(replays, 0U);
}

}  // namespace
}  // namespace stepscope::inject_test
