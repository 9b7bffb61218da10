#include <fmt/core.h>

#include <cmath>
#include <set>

#include "base/core/error.h"
#include "tests/report/fixture.h"

namespace stepscope::exporter {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string SpanText(const char* category, const std::string& name, double start, double duration,
                     const std::string& arguments = "") {
  const bool gpu = std::string_view(category) == "kernel";
  return fmt::format(R"({{"ph":"X","cat":"{}","name":"{}","pid":{},"tid":{},"ts":{},"dur":{},"args":{{{}}}}})",
                     category, name, gpu ? 0 : 50, gpu ? 7 : 50, start, duration, arguments);
}

std::vector<Json> SlicesOf(const std::string& file, const std::string& category = "") {
  std::vector<Json> slices;
  const Json trace = Json::parse(ReadFile(file));
  for (const Json& event : trace["traceEvents"]) {
    if (event["ph"] == "X" && (category.empty() || event["cat"] == category)) slices.push_back(event);
  }
  return slices;
}

// A viewer's rule: on one track, two slices are apart or one holds the other. Kernels must be apart.
int HiddenSlices(const std::vector<Json>& slices) {
  std::map<std::string, std::vector<Nanos>> open;
  int hidden = 0;
  for (const Json& slice : slices) {
    const Nanos start = std::llround(slice["ts"].get<double>() * 1000);
    const Nanos end = start + std::llround(slice["dur"].get<double>() * 1000);
    std::vector<Nanos>& ends = open[slice["pid"].dump() + slice["tid"].dump()];
    while (!ends.empty() && ends.back() <= start) ends.pop_back();
    if (!ends.empty() && (end > ends.back() || slice["cat"] == "kernel")) ++hidden;
    ends.push_back(end);
  }
  return hidden;
}

class Perfetto : public ExportTest {};

TEST_F(Perfetto, KernelsThatOverlapOnAStreamGetLanesAndKeepTheirStream) {
  const std::string trace =
      WriteTrace(SpanText("kernel", "long", 10, 100) + "," + SpanText("kernel", "inside", 20, 10) + "," +
                 SpanText("kernel", "across", 25, 100) + "," + SpanText("kernel", "next", 110, 5));
  const std::vector<Json> kernels = SlicesOf(ExportTo("out.json", {.paths = {trace}}), "kernel");
  ASSERT_EQ(kernels.size(), 4);
  EXPECT_EQ(HiddenSlices(kernels), 0);
  EXPECT_EQ(JsonArray(kernels, [](const Json& k) { return k["tid"]; }).dump(), R"([7,"7 lane 2","7 lane 3",7])");
  for (const Json& kernel : kernels) EXPECT_EQ(kernel["args"]["stream"], 7);
}

TEST_F(Perfetto, HostSpansThatDoNotNestAreAllVisible) {
  const std::string trace = WriteTrace(
      SpanText("python_function", "a.py(1): enter", 10, 10) + "," + SpanText("user_annotation", "range", 15, 100) +
      "," + SpanText("python_function", "a.py(2): work", 30, 50) + "," + SpanText("cpu_op", "aten::mm", 40, 60));
  const std::vector<Json> slices = SlicesOf(ExportTo("out.json", {.paths = {trace}}));
  EXPECT_EQ(slices.size(), 4);
  EXPECT_EQ(HiddenSlices(slices), 0);
}

TEST_F(Perfetto, EveryKernelIsTiedToTheLaunchOfItsOwnRank) {
  const std::string out = ExportTo(
      "out.json", {.paths = {WriteRun({.layers = synth::Layers(1), .steps = synth::Steps(1, 1), .tensor = 2})}});
  const std::vector<Json> slices = SlicesOf(out);
  EXPECT_EQ(HiddenSlices(slices), 0);
  std::map<std::string, Json> launches;
  for (const Json& slice : slices) {
    if (!slice.contains("flow_out")) continue;
    EXPECT_TRUE(launches.emplace(slice["bind_id"], slice).second);
  }
  std::int64_t tied = 0;
  for (const Json& slice : slices) {
    if (!slice.contains("flow_in")) continue;
    const Json& launch = launches.at(slice["bind_id"]);
    EXPECT_EQ(launch["args"]["correlation"], slice["args"]["correlation"]);
    EXPECT_EQ(launch["pid"].get<std::string>().substr(0, 8), slice["pid"].get<std::string>().substr(0, 8));
    ++tied;
  }
  EXPECT_EQ(tied, truth_[0].truth.gpu.events + truth_[1].truth.gpu.events);
}

TEST_F(Perfetto, BaseTimesPutRanksOnOneClock) {
  const auto write = [&](int rank, Nanos base, double start) {
    folder_.Write(
        fmt::format("in/rank-{}.json", rank),
        fmt::format(R"({{"baseTimeNanoseconds":{},"traceEvents":[{}]}})", base, SpanText("kernel", "k", start, 1)));
  };
  write(0, 1'700'000'000'000'000'000, 5'000'000.001);
  write(1, 1'700'000'005'000'000'000, 2.5);
  const std::vector<Json> kernels = SlicesOf(ExportTo("out.json", {.paths = {Path("in")}}), "kernel");
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_EQ(kernels[0]["ts"], 1.0);
  EXPECT_EQ(kernels[1]["ts"], 3.499);
  EXPECT_EQ(Json::parse(ReadFile(Path("out.json")))["baseTimeNanoseconds"], 1'700'000'004'999'999'001);
}

TEST_F(Perfetto, DamageComesOutAsValidJson) {
  const std::string trace =
      folder_.Write("cut.json", R"({"traceEvents":[)" + SpanText("kernel", "a\"quote\nand \xff", 10, 1) + "," +
                                    SpanText("cpu_op", "op", 5, 1, R"("Input Dims":[[inf]])") + "," +
                                    SpanText("kernel", "bad", 20, -1) + R"(,{"ph":"X","ca)");
  const std::vector<Json> kernels = SlicesOf(ExportTo("out.json", {.paths = {trace}}), "kernel");
  ASSERT_EQ(kernels.size(), 1);
  EXPECT_EQ(kernels[0]["name"], "a\"quote\nand \xef\xbf\xbd");
  EXPECT_THAT(summary_.warnings, testing::Contains(testing::Field(&Warning::code, "truncated")));
}

TEST_F(Perfetto, StepsAndStagesKeepWholeStepsAndNothingElse) {
  const std::string run = WriteRun({.layers = synth::Layers(2), .steps = synth::Steps(1, 5)});
  const Facts whole = ReadFacts({.paths = {run}}).traces[0].second;

  const Facts some =
      ReadFacts({.paths = {ExportTo("some.json", {.paths = {run}}, {.steps = Numbers("2-3,5")})}}).traces[0].second;
  EXPECT_THAT(some.steps, testing::ElementsAre(whole.steps[2], whole.steps[3], whole.steps[5]));
  EXPECT_EQ(some.lost_launches, 0);
  EXPECT_EQ(SlicesOf(Path("some.json"), "stepscope_step").size(), 3);

  ExportTo("prefill.json", {.paths = {run}}, {.stages = {engines::Stage::kPrefill}});
  const Facts prefill = ReadFacts({.paths = {Path("prefill.json")}}).traces[0].second;
  EXPECT_EQ(prefill.total, truth_[0].truth.steps[0].gpu.total_ns);
  EXPECT_THAT(prefill.time_by_source, testing::IsSubsetOf(whole.time_by_source));
  EXPECT_EQ(HiddenSlices(SlicesOf(Path("prefill.json"))), 0);
}

TEST_F(Perfetto, OneRankWithoutPython) {
  const std::string run = WriteRun({.layers = synth::Layers(1), .tensor = 3});
  const std::string out = ExportTo("out.json", {.paths = {run}}, {.ranks = Numbers("2"), .python = false});
  EXPECT_THAT(SlicesOf(out, "python_function"), testing::IsEmpty());
  const auto read = ReadFacts({.paths = {out}});
  ASSERT_EQ(read.traces.size(), 1);
  EXPECT_EQ(read.traces[0].first.rank, 2);
  EXPECT_EQ(read.traces[0].second.total, truth_[2].truth.gpu.total_ns);
  EXPECT_EQ(read.traces[0].second.steps.size(), 5);
}

TEST_F(Perfetto, AnEmptySelectionSaysWhatThereIsAndWritesNothing) {
  const runs::Request run{.paths = {WriteRun({.layers = synth::Layers(1)})}};
  EXPECT_THAT([&] { ExportTo("out.json", run, {.steps = Numbers("9-")}); },
              ThrowsMessage<InputError>(HasSubstr("0 prefill, 1-4 decode")));
  EXPECT_THAT([&] { ExportTo("out.json", run, {.ranks = Numbers("1")}); },
              ThrowsMessage<InputError>(HasSubstr("only rank is 0")));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 1);
}

TEST(NumberSet, ReadsListsAndRefusesTheRest) {
  const NumberSet set = Numbers("1, 3-4,10-");
  for (const int number : {1, 3, 4, 10, 99}) EXPECT_TRUE(set.Has(number));
  for (const int number : {0, 2, 5, 9}) EXPECT_FALSE(set.Has(number));
  for (const char* list : {"", "-1", "4-3", "a", "1,,2", "1-2-3", "99999999999999999999"}) {
    EXPECT_THROW(Numbers(list), InputError) << list;
  }
}

}  // namespace
}  // namespace stepscope::exporter
