#include <gmock/gmock.h>

#include <cmath>

#include "base/core/files.h"
#include "base/metrics/prometheus_reader.h"
#include "base/metrics/prometheus_writer.h"
#include "tests/support/paths.h"

namespace stepscope::metrics {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Optional;
using ::testing::Pair;

constexpr std::string_view kPage = R"(# HELP e:latency Time \\ taken.
# TYPE e:latency histogram
e:latency_bucket{le="1.0",model="a \"b\" }\\"} 9
e:latency_bucket{model="a \"b\" }\\",le="0.1"} 6
e:latency_bucket{le="+Inf",model="a \"b\" }\\"} 10
e:latency_sum{model="a \"b\" }\\"} 7.5
e:latency_count{model="a \"b\" }\\"} 10 # {trace="x"} 1
e:latency_created 1.7e9
# TYPE e:size summary
e:size{quantile="0.5"} 3
e:size_count 2
e:size_sum 8
# TYPE e:tokens counter
e:tokens_total 1.5e+03 1700000000
e:odd NaN
python_info{major="3"} 1
<html>
broken{a=1} 2
)";

TEST(PrometheusReader, ReadsEachKindAndSkipsTheRest) {
  PrometheusReader reader;
  for (int reading = 0; reading < 2; ++reading) {  // The second goes by the layout of the first.
    const Samples& samples = reader.Read(kPage);
    ASSERT_EQ(samples.size(), 4U);
    EXPECT_THAT(samples[0].tags, ElementsAre(Pair("model", "a \"b\" }\\")));
    EXPECT_THAT(samples[0].bounds, ElementsAre(0.1, 1));
    EXPECT_THAT(samples[0].values, ElementsAre(10, 7.5, 6, 3, 1));
    EXPECT_THAT(samples[1].values, ElementsAre(2, 8));
    EXPECT_EQ(samples[2].type, Type::kCounter);
    EXPECT_THAT(samples[2].values, ElementsAre(1500));
    EXPECT_TRUE(std::isnan(samples[3].values[0]));
    EXPECT_EQ(reader.bad_lines(), 1U);
  }
  EXPECT_EQ(reader.Read("b 1\na 2\n")[1].name, "a");
}

TEST(PrometheusReader, SurvivesAPageCutAnywhere) {
  PrometheusReader reader;
  for (std::size_t length = 0; length < kPage.size(); ++length)
    EXPECT_LE(reader.Read(kPage.substr(0, length)).size(), 5U);
}

TEST(PrometheusReader, ReadsARealPageBackFromOurOwn) {
  SKIP_WITHOUT_DATA();
  PrometheusReader reader, again;
  const Samples& samples = reader.Read(ReadFile(test::DataPath("server/vllm_metrics.txt")));
  Store store, copy;
  store.Update(Origin::kEngine, samples, 1);
  copy.Update(Origin::kEngine, again.Read(WritePrometheusText(store)), 1);
  EXPECT_EQ(reader.bad_lines(), 0U);
  EXPECT_EQ(store.Named("vllm:generation_tokens_total").at(0)->latest.values[0], 102400);
  EXPECT_EQ(store.Named("vllm:iteration_tokens_total").at(0)->latest.values[kCount], 1233);
  ASSERT_EQ(copy.series().size(), samples.size());
  for (const auto& [key, series] : store.series()) EXPECT_EQ(copy.series().at(key).latest.values, series.latest.values);
}

TEST(BinQuantile, IsABoundOrNotKnown) {
  const std::vector<double> bounds = {0.1, 1}, bins = {6, 3, 1};
  EXPECT_THAT(BinQuantile(bounds, bins, 0.5), Optional(0.1));
  EXPECT_THAT(BinQuantile(bounds, bins, 0.9), Optional(1));
  EXPECT_EQ(BinQuantile(bounds, bins, 0.95), std::nullopt);
}

TEST(LargestFrames, TheRemainderAddsUp) {
  Sample profile;
  for (const char* name : {"a", "b", "c", "unused"}) profile.frames.push_back(std::make_shared<Frame>(Frame{name}));
  const auto frames = LargestFrames(profile, std::vector<double>{1, 1, 30, 2, 5, 3, 0, 0}, 2);
  ASSERT_EQ(frames.size(), 2U);
  EXPECT_EQ(frames[0].frame->name, "b");
  EXPECT_EQ(frames[1].frame->name, "(other)");
  EXPECT_EQ(frames[1].value, 6);
}

TEST(Store, CarriesCountersAcrossResetsAndRestarts) {
  Store store;
  const auto read = [&](double total) {
    store.Update(Origin::kEngine, {Counter("c", {}, total)}, 1);
    return store.Named("c")[0]->latest.values[0];
  };
  EXPECT_EQ(read(100), 100);
  EXPECT_EQ(read(5), 105);
  EXPECT_EQ(read(7), 107);
  store.NoteRestart(Origin::kEngine);
  EXPECT_EQ(read(50), 157);
}

TEST(Store, AKnownLayoutStillSeesResetsOutagesAndExpiry) {
  Store store;
  const auto report = [&](double total, Nanos now) {
    store.Update(Origin::kEngine, {Counter("a", {}, total), Gauge("b", {}, total)}, now, 7);
  };
  report(5, kSecond);
  report(2, 2 * kSecond);
  EXPECT_THAT(store.Named("a").at(0)->latest.values, ElementsAre(7));
  EXPECT_THAT(store.Named("b").at(0)->latest.values, ElementsAre(2));

  store.Update(Origin::kEngine, {}, 3 * kSecond, 7);
  EXPECT_TRUE(store.Named("a").at(0)->stale);
  store.Tick(3 * kSecond + Store::kExpiry);
  EXPECT_TRUE(store.series().empty());

  report(3, 4 * kSecond + Store::kExpiry);
  report(4, 5 * kSecond + Store::kExpiry);
  EXPECT_THAT(store.Named("a").at(0)->latest.values, ElementsAre(4));
  EXPECT_FALSE(store.Named("a").at(0)->stale);
}

TEST(Store, AnswersForWindowsUpToAnHour) {
  Store store;
  Nanos now = 0;
  for (int second = 1; second <= 5000; ++second) {
    now = second * kSecond;
    store.Update(Origin::kEngine, {Counter("c", {}, 3.0 * second)}, now);
    store.Tick(now);
  }
  const Series& series = *store.Named("c")[0];
  for (const int seconds : {3, 10, 60, 300, 3600}) {
    const Window window = store.Last(seconds * kSecond, now);
    const double covered = static_cast<double>(now - window.start_ns()) / kSecond;
    EXPECT_NEAR(covered, seconds, 0.1 * seconds);
    EXPECT_THAT(window.Values(series), ElementsAre(3 * covered));
    EXPECT_DOUBLE_EQ(*window.PerSecond(series), 3);
  }
}

TEST(Store, WhatADeviceCountedBeforeUsIsNotInAWindow) {
  Store store;
  store.Tick(kSecond);
  for (const int second : {2, 3}) {
    store.Update(Origin::kNvml, {Counter("old", {}, 1000 + second, true), Counter("new", {}, second)},
                 second * kSecond);
  }
  const Window window = store.Last(60 * kSecond, 3 * kSecond);
  EXPECT_THAT(window.Values(*store.Named("old")[0]), ElementsAre(1));
  EXPECT_THAT(window.Values(*store.Named("new")[0]), ElementsAre(3));
}

TEST(Store, IsBoundedAndForgets) {
  Store store;
  Samples flood;
  for (int i = 0; i < 5100; ++i) flood.push_back(Gauge("g", {{"i", std::to_string(i)}}, 1));
  store.Update(Origin::kEngine, flood, kSecond);
  store.Update(Origin::kNvml, {Gauge("ours", {{"device.uuid", "x"}}, 0)}, kSecond);
  EXPECT_EQ(store.refused(Origin::kEngine), 100U);
  store.Update(Origin::kEngine, {}, 2 * kSecond);
  EXPECT_THAT(WritePrometheusText(store), HasSubstr("ours{device_uuid=\"x\"} 0\n"));
  EXPECT_THAT(WritePrometheusText(store), Not(HasSubstr("g{")));
  store.Tick(700 * kSecond);
  EXPECT_EQ(store.series().size(), 1U);
}

}  // namespace
}  // namespace stepscope::metrics
