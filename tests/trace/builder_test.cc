#include "trace/model/builder.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "trace/model/tensors.h"
#include "trace/timeline/build.h"

namespace stepscope::model {
namespace {

using testing::ElementsAre;

TEST(TraceBuilder, OrdersAndLinksEventsThatCameInAnyOrder) {
  TraceBuilder builder;
  RankBuilder& rank = builder.Rank();
  const NameId launch = builder.names().Intern("cudaLaunchKernel");
  rank.AddGpuEvent({.id = 9}, {{5000, 100, builder.names().Intern("second")}, kNoRow, kNoRow, kNoRow, 2});
  rank.AddGpuEvent({.id = 7}, {{3000, 100, builder.names().Intern("first")}, kNoRow, kNoRow, kNoRow, 1});
  rank.AddCall({{2000, 10, launch}, rank.ThreadRow("1", "b"), 2});
  rank.AddCall({{1000, 10, launch}, rank.ThreadRow("1", "a"), 1});

  const Trace trace = std::move(builder.Finish("made").traces.at(0));
  ASSERT_EQ(trace.gpu.size(), 2);
  EXPECT_EQ(trace[trace.gpu[0].name], "first");
  EXPECT_EQ(trace.streams[trace.gpu[0].stream].id, 7);
  EXPECT_EQ(trace.threads[trace.calls[trace.gpu[0].call].thread].tid, "a");
  EXPECT_EQ(trace.calls[trace.gpu[1].call].start, 2000);
  EXPECT_EQ(trace.metadata.vendor, "nvidia");
}

TEST(TraceBuilder, OrdersAShuffledListOuterFirstAndOtherwiseAsAdded) {
  using Key = std::tuple<Nanos, Nanos, std::int64_t>;
  for (unsigned seed = 0; seed < 80; ++seed) {
    std::mt19937 random(seed);
    std::vector<Span> spans(500);
    for (Span& span : spans) span = {static_cast<Nanos>(1 + random() % 100), static_cast<Nanos>(random() % 3)};
    // The events arrive as sorted runs, like a profiler's buffers.
    const int run = std::array{1, 5, 50, 250}[seed % 4];
    for (auto from = spans.begin(); from != spans.end(); from += run) {
      std::sort(from, from + run,
                [](auto& a, auto& b) { return std::pair(a.start, -a.duration) < std::pair(b.start, -b.duration); });
    }
    TraceBuilder builder;
    RankBuilder& rank = builder.Rank();
    std::vector<Key> expected, gpu, operators;
    for (const Span& span : spans) {
      const std::int64_t added = std::ssize(expected);
      rank.AddGpuEvent({}, {span, kNoRow, kNoRow, kNoRow, added});
      rank.AddOperator(rank.ThreadRow("1", "1"), {span, {}, added});
      expected.emplace_back(span.start, -span.duration, added);
    }
    std::ranges::sort(expected);
    const Trace trace = std::move(builder.Finish("made").traces.at(0));
    gpu.reserve(spans.size());
    operators.reserve(spans.size());
    for (const GpuEvent& event : trace.gpu) gpu.emplace_back(event.start, -event.duration, event.correlation);
    for (const Operator& op : trace.threads.at(0).operators)
      operators.emplace_back(op.start, -op.duration, op.external_id);
    EXPECT_TRUE(gpu == expected) << "seed " << seed;
    EXPECT_TRUE(operators == expected) << "seed " << seed;
  }
}

TEST(TraceBuilder, DropsAndCountsEventsFarFromTheRest) {
  TraceBuilder builder;
  const Nanos now = 1'700'000'000 * kSecond;
  for (const Nanos start : {now, Nanos{0}, now + 5, now * 2, now + 9}) builder.Rank().AddGpuEvent({}, {{start, 1}});
  const TraceBuilder::Result result = builder.Finish("made");
  EXPECT_EQ(result.misplaced, 2);
  EXPECT_EQ(result.traces.at(0).gpu.size(), 3);
}

TEST(TraceBuilder, RefusesATraceOverALimitInAnyFormat) {
  TraceBuilder builder({.memory_bytes = 10'000});
  builder.Rank().AddGpuEvent({}, {{1, 1}});
  EXPECT_NO_THROW(builder.CheckLimits());
  for (int i = 0; i < 50; ++i) builder.Rank().AddGpuEvent({}, {{1, 1}});
  EXPECT_THROW(builder.CheckLimits(), LimitExceeded);
}

TEST(TraceBuilder, GivesWhatATimelineNeeds) {
  TraceBuilder builder;
  NamePool& names = builder.names();
  RankBuilder& rank = builder.Rank();
  const Row thread = rank.ThreadRow("1", "1");
  for (const Nanos step : {1, 2, 3}) {
    const Nanos start = step * kMillisecond;
    rank.AddAnnotation(thread, {start, 100'000, names.Intern("step[DECODE bs=4]")});
    rank.AddCall({{start + 1000, 5000, names.Intern("cudaLaunchKernel")}, thread, step});
    rank.AddGpuEvent({}, {{start + 10'000, 50'000, names.Intern("gemm")}, kNoRow, kNoRow, kNoRow, step});
  }
  const Trace trace = std::move(builder.Finish("made").traces.at(0));
  const timeline::Timeline timeline = timeline::BuildTimeline(trace, catalog::Catalog::Load(), {}, 2);
  EXPECT_EQ(timeline.engine_id(), "sglang");
  ASSERT_EQ(timeline.steps.size(), 3);
  EXPECT_EQ(timeline.steps[1].load.batch, 4);
  EXPECT_EQ(timeline.steps[1].busy, 50'000);
}

TEST(Model, GivesShapesAndRanksAsValues) {
  TraceBuilder builder;
  NamePool& names = builder.names();
  const Inputs inputs{names.Intern("[[32,4096],[]]"), names.Intern(R"(["c10::BFloat16","Scalar"])")};
  const Collective whole{.ranks = names.Intern("[0, 2]")};
  const Collective abridged{.ranks = names.Intern("[0, 1, ..., 63]")};
  builder.Rank();
  const Trace trace = std::move(builder.Finish("made").traces.at(0));
  const std::vector<Tensor> tensors = TensorsOf(inputs, *trace.names);
  ASSERT_EQ(tensors.size(), 2);
  EXPECT_THAT(tensors[0].dims, ElementsAre(32, 4096));
  EXPECT_EQ(tensors[0].bytes(), 32 * 4096 * 2);
  EXPECT_THAT(trace.RanksOf(whole), ElementsAre(0, 2));
  EXPECT_THAT(trace.RanksOf(abridged), ElementsAre());
}

}  // namespace
}  // namespace stepscope::model
