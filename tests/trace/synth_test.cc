#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/json.h"
#include "base/core/text.h"
#include "base/io/gzip.h"
#include "tests/support/paths.h"
#include "tests/support/program.h"
#include "tests/support/synthetic.h"
#include "trace/synth/server_log.h"

namespace stepscope::synth {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

struct Event {
  std::string name;
  Nanos start, end;
  Json args;
};

// By start. A double holds these times to about a nanosecond, and the durations exactly.
std::vector<Event> EventsOf(const std::string& text, std::vector<std::string> categories = {"kernel", "gpu_memcpy"}) {
  const Json trace = Json::parse(text);
  std::vector<Event> events;
  for (const Json& event : trace.at("traceEvents")) {
    if (std::count(categories.begin(), categories.end(), event.value("cat", "")) == 0) continue;
    const Nanos start = std::llround(event.at("ts").get<double>() * 1000);
    events.push_back({event["name"], start, start + std::llround(event["dur"].get<double>() * 1000), event["args"]});
  }
  std::stable_sort(events.begin(), events.end(), [](const Event& a, const Event& b) { return a.start < b.start; });
  return events;
}

Options Small() { return {.layers = Layers(2), .steps = Steps(1, 2)}; }
Truth TruthFor(const Options& options, int rank = 0) { return Generate(options).at(rank).truth; }
std::string Gunzip(const std::string& path) { return test::RunProgram({"/bin/gzip", "-dc"}, path).out; }

void ExpectTruthInText(const RankTrace& trace) {
  const std::vector<Event> events = EventsOf(trace.json);
  Nanos total = 0, busy = 0, covered = 0;
  for (const Event& event : events) {
    total += event.end - event.start;
    busy += std::max<Nanos>(0, event.end - std::max(event.start, covered));
    covered = std::max(covered, event.end);
  }
  ASSERT_EQ(std::ssize(events), trace.truth.gpu.events);
  EXPECT_EQ(total, trace.truth.gpu.total_ns);
  EXPECT_NEAR(busy, trace.truth.gpu.busy_ns, events.size());
  EXPECT_NEAR(covered - events.front().start, trace.truth.gpu.span_ns, 2);
  for (const StepTruth& step : trace.truth.steps) total -= step.gpu.total_ns;
  EXPECT_EQ(total, 0);
}

TEST(Synth, EachEngineHasItsMarksAndTheTruthMatchesTheText) {
  const std::map<Engine, std::pair<std::string, std::string>> marks = {
      {Engine::kSglang, {"-TP-0.trace.json.gz", "step[VERIFY bs=32]"}},
      {Engine::kVllm, {"_rank0.", "execute_context_1(512)_generation_31(31)"}},
      {Engine::kTrtllm, {"-rank-0.json", "step[EXTEND bs=32 toks=512]"}},
      {Engine::kTokenspeed, {"-TP0.trace.json.gz", "execute_forward_op"}},
      {Engine::kFlashrec, {".trace.json.gz", "flashrec.finalize reqs=32"}}};
  for (const auto& [engine, mark] : marks) {
    const RankTrace trace = Generate({.engine = engine,
                                      .vendor = engine == Engine::kVllm ? Vendor::kRocm : Vendor::kNvidia,
                                      .trtllm_marker = true,
                                      .one_line = engine == Engine::kFlashrec,
                                      .layers = {LayerKind::kLinearAttention, LayerKind::kMoe},
                                      .steps = {{Stage::kMixed}, {.stage = Stage::kSpeculative, .draft_tokens = 1}},
                                      .side_stream = true})[0];
    ExpectTruthInText(trace);
    EXPECT_LT(trace.truth.gpu.busy_ns, trace.truth.gpu.total_ns);
    EXPECT_THAT(trace.file_name, HasSubstr(mark.first));
    EXPECT_TRUE(Contains(trace.json, mark.second)) << mark.second;
    EXPECT_TRUE(Contains(trace.json, "\"stepscope_synthetic\": 1"));
    EXPECT_EQ(Contains(trace.json, "python_function"), engine != Engine::kTrtllm);
    EXPECT_EQ(Contains(trace.json, "user_annotation"), engine != Engine::kTokenspeed);
    EXPECT_EQ(Contains(trace.json, "\n"), engine != Engine::kFlashrec);
  }
}

TEST(Synth, TheSeedAloneDecidesTheTimes) {
  Options options = Small();
  const RankTrace first = Generate(options)[0];
  EXPECT_TRUE(first.json == Generate(options)[0].json);
  options.markers = options.stacks = options.shapes = false;
  const RankTrace bare = Generate(options)[0];
  EXPECT_EQ(bare.truth.gpu.span_ns, first.truth.gpu.span_ns);
  for (const char* part : {"user_annotation", "python_function", "Input Dims"}) EXPECT_FALSE(Contains(bare.json, part));
  options.seed = 2;
  EXPECT_NE(TruthFor(options).gpu.total_ns, first.truth.gpu.total_ns);
}

TEST(Synth, GemmsRunAtAPlausibleShareOfTheRoofline) {
  Options options = Small();
  options.graph = false;
  const std::string json = Generate(options)[0].json;
  std::map<int, Json> dims;
  for (const Event& op : EventsOf(json, {"cpu_op"})) dims[op.args["External id"]] = op.args["Input Dims"];
  int gemms = 0;
  for (const Event& kernel : EventsOf(json)) {
    if (!kernel.name.starts_with("nvjet")) continue;
    const Json& shape = dims.at(kernel.args["External id"]);
    const double m = shape[0][0], k = shape[0][1], n = shape[1][1];
    const double roofline = std::max(2 * m * n * k / 989'400, 2 * (m * k + k * n + m * n) / 3'350);
    EXPECT_NEAR(roofline / (kernel.end - kernel.start), 0.675, 0.175);
    ++gemms;
  }
  EXPECT_EQ(gemms, 3 * (2 * 4 + 1));
}

TEST(Synth, CapturedLaunchesAreTheReplayedNodesInOrder) {
  const Options options{.vendor = Vendor::kRocm, .layers = Layers(2), .steps = Steps(0, 1), .sampling = false};
  const std::vector<Capture> captures = CapturesOf(options);
  ASSERT_EQ(captures.size(), 1);
  const std::string json = KinetoJson(options, 0, RecordCapture(options, BuildCapture(options, 0, captures[0])));
  EXPECT_TRUE(EventsOf(json).empty());
  std::vector<std::string> captured, replayed;
  for (const Event& call : EventsOf(json, {"cuda_runtime"})) captured.push_back(call.args.value("kernel", call.name));
  replayed.emplace_back("hipStreamBeginCapture");
  for (const Event& node : EventsOf(Generate(options)[0].json)) replayed.push_back(node.name);
  replayed.emplace_back("hipStreamEndCapture");
  EXPECT_EQ(captured, replayed);
}

TEST(Synth, CollectivesEndTogetherAndTheOthersWaitForTheStraggler) {
  constexpr Nanos kOffset = 7'000'000'000;
  const auto ranks = Generate({.layers = Layers(2),
                               .steps = Steps(0, 2),
                               .tensor = 2,
                               .custom_all_reduce = true,
                               .stragglers = {{.rank = 1}},
                               .clocks = {{.rank = 1, .offset = kOffset}}});
  std::vector<Event> collectives[2];
  for (const RankTrace& trace : ranks) {
    for (const Event& event : EventsOf(trace.json)) {
      if (Contains(event.name, "nccl") || Contains(event.name, "cross_device"))
        collectives[trace.rank].push_back(event);
    }
    ASSERT_EQ(std::ssize(collectives[trace.rank]), 2 * (1 + 2 * 2 + 1));
  }
  Nanos wait = 0;
  for (std::size_t i = 0; i < collectives[0].size(); ++i) {
    EXPECT_NEAR(collectives[1][i].end - collectives[0][i].end, kOffset, 302);
    wait += std::max<Nanos>(0, collectives[1][i].start - kOffset - collectives[0][i].start);
  }
  EXPECT_NEAR(wait, ranks[0].truth.wait_ns, 24);
  EXPECT_GT(ranks[0].truth.wait_ns, 10 * ranks[1].truth.wait_ns);
}

TEST(Synth, AllKindsOfParallelismTogether) {
  const auto ranks = Generate({.stacks = false,
                               .layers = Layers(2, {LayerKind::kMoe}),
                               .steps = Steps(1, 1),
                               .tensor = 2,
                               .data = 2,
                               .pipeline = 2,
                               .expert = 4,
                               .clocks = {{.rank = 7, .offset = -5'000'000, .drift_ppm = 50}}});
  ASSERT_EQ(ranks.size(), 8);
  EXPECT_THAT(ranks[7].file_name, HasSubstr("-TP-1-DP-1-PP-1-EP-3."));
  ExpectTruthInText(ranks[7]);
  std::map<std::string, std::string> groups;
  for (const Event& event : EventsOf(ranks[7].json)) {
    if (event.args.contains("Collective name"))
      groups[event.args["Collective name"]] = event.args["Process Group Ranks"];
  }
  EXPECT_EQ(groups["allreduce"], "[6, 7]");
  EXPECT_EQ(groups["recv"], "[5, 7]");
  EXPECT_EQ(groups["all_to_allv"], "[2, 3, 6, 7]");
}

TEST(Synth, FaultsChangeWhatTheyName) {
  const Truth plain = TruthFor(Small());
  const auto with = [](auto change) {
    Options options = Small();
    change(options);
    return Generate(options)[0];
  };
  const auto idle = [](const Truth& truth) { return truth.gpu.span_ns - truth.gpu.busy_ns; };

  const Truth slow_step = with([](Options& o) { o.slow_steps = {{1, 2.0}}; }).truth;
  EXPECT_NEAR(slow_step.steps[1].gpu.total_ns, 2 * plain.steps[1].gpu.total_ns, 50);
  EXPECT_EQ(slow_step.steps[2].gpu.total_ns, plain.steps[2].gpu.total_ns);
  EXPECT_GT(with([](Options& o) { o.slow_layers = {{1, 2.0}}; }).truth.gpu.total_ns, 1.3 * plain.gpu.total_ns);

  const RankTrace starved = with([](Options& o) { o.host_stalls = {{"a.py(1): \"odd\"\n", 9'000'000, kEvery, 2}}; });
  ExpectTruthInText(starved);
  EXPECT_GT(idle(starved.truth), idle(plain) + 7'000'000);
  EXPECT_GT(idle(with([](Options& o) { o.blocking_syncs = {{}}; }).truth), idle(plain) + 3 * 200'000);

  const RankTrace holed = with([](Options& o) { o.missing_kernels = {{.step = 0, .first_launch = 3, .launches = 5}}; });
  ExpectTruthInText(holed);
  EXPECT_EQ(holed.truth.gpu.events, plain.gpu.events - 5);
  EXPECT_EQ(holed.truth.missing_events, 5);

  const RankTrace replaced = with([](Options& o) { o.regressions = {{.new_name = "other_gemm"}}; });
  const std::vector<Event> kernels = EventsOf(replaced.json);
  EXPECT_EQ(std::count_if(kernels.begin(), kernels.end(), [](const Event& e) { return e.name == "other_gemm"; }),
            3 * 2);
  EXPECT_GT(replaced.truth.gpu.total_ns, plain.gpu.total_ns);
}

TEST(Synth, FlashRecHasAnExpandRangeOnlyOutsideTheGraph) {
  Options options{.engine = Engine::kFlashrec, .layers = Layers(1), .steps = Steps(0, 1)};
  const RankTrace inside = Generate(options)[0];
  options.flashrec.expand_in_graph = false;
  const RankTrace outside = Generate(options)[0];
  EXPECT_FALSE(Contains(inside.json, "flashrec.expand"));
  EXPECT_TRUE(Contains(outside.json, "flashrec.expand reqs=32"));
  EXPECT_EQ(inside.truth.gpu.events, outside.truth.gpu.events);
  EXPECT_GT(inside.truth.steps[0].forward.events, outside.truth.steps[0].forward.events);
}

TEST(Synth, RefusesOptionsThatMakeNoSense) {
  EXPECT_THROW(Generate({.tensor = 0}), InputError);
  EXPECT_THROW(Generate({.tensor = 2, .expert = 3}), InputError);
  EXPECT_THROW(Generate({.layers = Layers(1), .pipeline = 2}), InputError);
  EXPECT_THROW(Generate({.steps = {{.batch = 0}}}), InputError);
}

TEST(Synth, WritesSixtyFourRanks) {
  const test::TemporaryFolder folder;
  const Options options{.layers = Layers(1), .steps = Steps(0, 1), .tensor = 8, .data = 8};
  const std::vector<RankTrace> written = WriteRunWithTruth(options, folder.path());
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 64 + 1);
  EXPECT_TRUE(Gunzip(folder.path() / written.at(63).file_name) == Generate(options)[63].json);
  EXPECT_EQ(Json::parse(ReadFile(folder.path() / "server_args.json"))["dp_size"], 8);
}

TEST(SampleCommand, WritesOnceAndNamesTheNextCommand) {
  const test::TemporaryFolder folder;
  const std::string run = folder.path() / "my run";
  const test::Outcome first = test::RunStepscope({"sample", run, "--layers", "3", "--steps", "2"});
  EXPECT_EQ(first.status, 0) << first.err;
  EXPECT_THAT(first.out, HasSubstr("synthetic"));
  EXPECT_THAT(first.out, HasSubstr("stepscope triage '" + run + "'"));
  EXPECT_TRUE(Json::accept(Gunzip(run + "/capture_traces/bs_32_rank0.json.gz")));

  const test::Outcome second = test::RunStepscope({"sample", run, "--ranks", "4"});
  EXPECT_EQ(second.status, 2);
  EXPECT_THAT(second.err, HasSubstr("already exists"));
  EXPECT_THAT(ReadFile(run + "/server_args.json"), Not(HasSubstr("\"tp_size\": 4")));
  EXPECT_EQ(test::RunStepscope({"sample", run + "2", "--engine", "nope"}).status, 2);
}

TEST(SampleCommand, KeepsALogThatIsAlreadyThere) {
  const test::TemporaryFolder folder;
  WriteFileAtomically(folder.path() / "server.log", "mine");
  EXPECT_THAT(test::RunStepscope({"sample", folder.path()}).err, HasSubstr("server.log already exists"));
  EXPECT_EQ(ReadFile(folder.path() / "server.log"), "mine");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(SampleLog, DependsOnlyOnItsArguments) {
  const std::string log = ServerLog(1, 0);
  EXPECT_TRUE(log.starts_with("# stepscope_synthetic"));
  EXPECT_TRUE(log == ServerLog(1, 0));
  EXPECT_FALSE(log == ServerLog(2, 0));
}

TEST(Gzip, AnySizeAndAnyWritesComeBackWhole) {
  const test::TemporaryFolder folder;
  std::string noise;
  for (std::uint32_t state = 1; noise.size() < 900'000;)
    noise += static_cast<char>((state = state * 1664525 + 1) >> 24);
  for (const std::string& content : {std::string(), std::string("x"), noise, std::string(900'000, 'a')}) {
    const test::Outcome whole = test::RunProgram({"/bin/gzip", "-dc"}, folder.Write("a.gz", io::Gzip(content)));
    EXPECT_EQ(whole.status, 0);
    EXPECT_TRUE(whole.out == content);

    const std::filesystem::path path = folder.path() / std::to_string(std::hash<std::string>()(content));
    io::GzipWriter writer(path);
    for (std::size_t at = 0, size = 1; at < content.size(); at += size, size *= 3)
      writer.Write(content.substr(at, size));
    EXPECT_FALSE(std::filesystem::exists(path));
    writer.Commit();
    EXPECT_TRUE(Gunzip(path) == content);
  }
}

}  // namespace
}  // namespace stepscope::synth
