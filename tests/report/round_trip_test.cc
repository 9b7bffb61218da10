#include "tests/report/fixture.h"

namespace stepscope::exporter {
namespace {

class RoundTrip : public ExportTest {
 protected:
  runs::Run<Facts> ExpectTheSame(const runs::Request& request) {
    const auto before = ReadFacts(request);
    auto after = ReadFacts({.paths = {ExportTo("out.json.gz", request)}, .mapping_paths = request.mapping_paths});
    EXPECT_EQ(before.traces.size(), after.traces.size());
    EXPECT_EQ(before.MissingRanks(), after.MissingRanks());
    for (std::size_t i = 0; i < std::min(before.traces.size(), after.traces.size()); ++i) {
      const auto& [id, facts] = before.traces[i];
      const auto& [new_id, new_facts] = after.traces[i];
      EXPECT_EQ(
          std::tie(id.rank, id.recording, id.world_size, id.engine, id.device, id.synthetic),
          std::tie(new_id.rank, new_id.recording, new_id.world_size, new_id.engine, new_id.device, new_id.synthetic));
      EXPECT_TRUE(before.traces.size() == 1 || id.coordinates == new_id.coordinates);
      EXPECT_EQ(std::tie(facts.events, facts.total, facts.lost_launches),
                std::tie(new_facts.events, new_facts.total, new_facts.lost_launches));
      EXPECT_EQ(facts.steps, new_facts.steps);
      EXPECT_THAT(new_facts.time_by_source, testing::ContainerEq(facts.time_by_source));
    }
    for (const Warning& warning : after.warnings) {
      EXPECT_THAT(warning.code,
                  testing::Not(testing::AnyOf("truncated", "repaired", "skipped_events", "bad_timestamps")));
    }
    return after;
  }
};

TEST_F(RoundTrip, EveryPublicTrace) {
  SKIP_WITHOUT_DATA();
  for (const auto& folder : std::filesystem::directory_iterator(test::DataPath("traces"))) {
    if (!folder.is_directory()) continue;
    SCOPED_TRACE(folder.path().string());
    // Through links, away from the capture traces, which take long to read.
    const std::filesystem::path links = folder_.path() / folder.path().filename();
    create_directory(links);
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      if (file.is_regular_file()) create_symlink(file.path(), links / file.path().filename());
    }
    ExpectTheSame({.paths = {links}});
  }
}

TEST_F(RoundTrip, EveryDamagedTraceThatCanBeRead) {
  SKIP_WITHOUT_DATA();
  int readable = 0;
  for (const auto& file : std::filesystem::directory_iterator(test::DataPath("odd_traces"))) {
    SCOPED_TRACE(file.path().string());
    try {
      ReadFacts({.paths = {file.path()}});
    } catch (const std::runtime_error&) {
      continue;
    }
    ExpectTheSame({.paths = {file.path()}});
    ++readable;
  }
  EXPECT_GT(readable, 20);
}

TEST_F(RoundTrip, SeveralRanksOfEachEngine) {
  using synth::Engine;
  for (const Engine engine : {Engine::kSglang, Engine::kVllm, Engine::kTrtllm, Engine::kTokenspeed}) {
    const std::string name = std::to_string(static_cast<int>(engine));
    SCOPED_TRACE(name);
    ExpectTheSame(
        {.paths = {WriteRun(
             {.engine = engine, .layers = synth::Layers(2), .steps = synth::Steps(1, 2), .tensor = 2, .data = 2},
             name)}});
  }
}

TEST_F(RoundTrip, PrefillAndDecodeFilesOfOneRankStayApart) {
  WriteRun({.layers = synth::Layers(1), .steps = synth::Steps(1, 0), .tensor = 2}, "run/prefill");
  WriteRun({.seed = 2,
            .layers = synth::Layers(1),
            .steps = synth::Steps(0, 2),
            .tensor = 2,
            .clocks = {{0, 5'000'000'000}, {1, 5'000'000'000}}},
           "run/decode");
  EXPECT_EQ(ExpectTheSame({.paths = {Path("run")}}).traces.size(), 4);
}

TEST_F(RoundTrip, MappedSourcesComeBackWithTheCaptureTrace) {
  const std::string run = WriteRun({.layers = synth::Layers(2), .capture_traces = true});
  ExpectTheSame({.paths = {run}, .mapping_paths = {run + "/capture_traces"}});
  EXPECT_TRUE(summary_.mapped);
}

TEST_F(RoundTrip, ASpanOnAnExtraLaneIsStillItsThreads) {
  const auto read = ExpectTheSame({.paths = {WriteTrace(R"(
      {"ph":"X","cat":"python_function","name":"a.py(1): f","pid":5,"tid":5,"ts":10,"dur":10},
      {"ph":"X","cat":"cpu_op","name":"aten::mm","pid":5,"tid":5,"ts":15,"dur":50},
      {"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":5,"tid":5,"ts":30,"dur":5,"args":{"correlation":1}},
      {"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":40,"dur":5,"args":{"correlation":1}})")}});
  EXPECT_THAT(read.traces[0].second.time_by_source.begin()->first, testing::HasSubstr("aten::mm"));
}

TEST_F(RoundTrip, StepsThatOnlyFramesMarkOutliveTheFrames) {
  const std::string run = WriteRun({.engine = synth::Engine::kTokenspeed, .layers = synth::Layers(2)});
  const auto after = ReadFacts({.paths = {ExportTo("out.json", {.paths = {run}}, {.python = false})}});
  EXPECT_EQ(after.traces[0].first.engine, "tokenspeed");
  EXPECT_EQ(after.traces[0].second.steps, ReadFacts({.paths = {run}}).traces[0].second.steps);
}

TEST_F(RoundTrip, CollectivesLineUpClocksThatDiffer) {
  const std::string run =
      WriteRun({.layers = synth::Layers(4), .tensor = 2, .clocks = {{.rank = 1, .offset = 40'000'000}}});
  const auto after = ExpectTheSame({.paths = {run}});
  EXPECT_NEAR(summary_.largest_clock_offset, 40'000'000, 5'000);
  EXPECT_LT(std::abs(after.traces[0].second.last_end - after.traces[1].second.last_end), 50'000);
}

}  // namespace
}  // namespace stepscope::exporter
