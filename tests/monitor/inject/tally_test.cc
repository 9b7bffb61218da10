#include "monitor/collect/tally.h"

#include <random>

#include "monitor/collect/host_process.h"
#include "tests/monitor/inject/support.h"

namespace stepscope::inject_test {
namespace {

using collect::BusyTime;
using collect::GraphShape;
using collect::GraphTable;
using collect::Tally;

TEST(BusyTime, EqualsACountOfCoveredNanosecondsInAnyOrder) {
  std::mt19937 random(1);
  for (const int longest : {3, 12, 200}) {
    std::vector<bool> covered(100'300);
    BusyTime busy;
    for (int i = 0; i < 10'000; ++i) {
      const auto start = static_cast<std::int64_t>(1 + random() % 100'000);
      const auto end = static_cast<std::int64_t>(start + random() % longest);
      std::fill(covered.begin() + start, covered.begin() + end, true);
      ASSERT_TRUE(busy.Add({start, end}));
    }
    busy.Interrupt();
    int runs = 0;
    for (std::size_t at = 1; at < covered.size(); ++at) runs += covered[at] && !covered[at - 1] ? 1 : 0;
    EXPECT_EQ(busy.busy_ns(), std::count(covered.begin(), covered.end(), true));
    EXPECT_EQ(busy.gaps().count, runs - 1);
  }
}

TEST(BusyTime, LosesNothingWhenItSettlesEarlyToBoundItsMemory) {
  BusyTime busy;
  const std::int64_t count = BusyTime::kMaxSpans + 10;
  for (std::int64_t i = 1; i <= count; ++i) busy.Add({i * 10, i * 10 + 7});
  EXPECT_GT(busy.gaps().count, 0);
  busy.Interrupt();
  EXPECT_EQ(busy.busy_ns(), count * 7);
  EXPECT_EQ(busy.gaps().total_ns, (count - 1) * 3);
}

TEST(BusyTime, BinsHaveInclusiveUpperBounds) {
  BusyTime busy;
  std::int64_t time = 1;
  for (const std::int64_t gap : {0L, 1000L, 1001L, 11'000'000'000L}) {
    busy.Add({time + gap, time + gap + 5});
    time += gap + 5;
  }
  busy.Interrupt();
  snapshot::IdleGaps expected{3, 11'000'002'001, 1000, 11'000'000'000, {1, 1}};
  expected.counts.back() = 1;
  EXPECT_EQ(busy.gaps(), expected);
}

TEST(Tally, AGapWaitsForTheRecordThatSplitsItButNotForever) {
  Tally tally;
  const collect::Clock::time_point begin{};
  tally.AddKernel(0, {100, 200}, "k");
  tally.AddKernel(0, {900, 1000}, "k");
  EXPECT_EQ(tally.Read(begin).devices.at(0).idle_gaps.count, 0);
  tally.AddKernel(0, {400, 500}, "k");
  EXPECT_EQ(tally.Read(begin + Tally::kReorderWindow).devices.at(0).idle_gaps.total_ns, 600);

  tally.AddKernel(0, {950, 1050}, "k");  // Overlaps only the end, so it can still be placed.
  tally.AddKernel(0, {600, 700}, "k");
  const Figures figures = tally.Read(begin + Tally::kReorderWindow);
  EXPECT_EQ(figures.losses, Losses{.late = 1});
  EXPECT_EQ(figures.devices.at(0).busy_ns, 350);
  EXPECT_THAT(figures.kernels, ElementsAre(Total{"k", 5, 500}));
}

TEST(Tally, AClockThatIsSetMakesNeitherAGapNorLateRecords) {
  constexpr std::int64_t kHour = 3'600'000'000'000;
  Tally tally;
  for (const std::int64_t now : {100 * kHour, 101 * kHour, 99 * kHour}) {
    tally.BeginDelivery(now, {});
    tally.AddKernel(0, {now - 100, now}, "k");
  }
  tally.Interrupt();
  const Figures figures = tally.Read();
  EXPECT_EQ(figures.losses, Losses{});
  EXPECT_EQ(figures.devices.at(0).busy_ns, 300);
  EXPECT_EQ(figures.devices.at(0).idle_gaps.count, 0);
}

TEST(NameTable, IsBoundedInBytesToo) {
  collect::NameTable table;
  const std::string half(collect::NameTable::kMaxBytes / 2, 'x');
  table.Intern(half + "1");
  EXPECT_EQ(table.names().at(table.Intern(half + "2")), snapshot::kOtherName);
}

GraphShape ShapeOf(const std::string& kernel, std::uint32_t grid = 1) {
  GraphShape shape;
  shape.AddKernel(kernel, {grid, 1, 1});
  return shape;
}

std::vector<Total> ReplayTotals(const GraphTable& table) {
  Figures figures;
  table.CopyTo(figures);
  std::vector<Total> totals;
  totals.reserve(figures.graphs.size());
  for (const snapshot::Graph& graph : figures.graphs) totals.push_back(graph.total);
  return totals;
}

TEST(GraphTable, AnIdThatCouldMeanTwoGraphsIsNotGuessed) {
  GraphTable table;
  table.Describe(1, 2, ShapeOf("a"));
  table.Describe(2, 3, ShapeOf("b"));
  table.AddReplay(2, 1);
  table.AddReplay(3, 10);  // Shows that records carry the executable's id.
  table.AddReplay(2, 100);
  const std::vector<Total> totals = ReplayTotals(table);
  ASSERT_EQ(totals.size(), 3U);
  EXPECT_EQ(totals[0].total_ns, 100);
  EXPECT_EQ(totals[1].total_ns, 10);
  EXPECT_EQ(totals[2], (Total{"graph_2", 1, 1}));
}

TEST(GraphTable, MoreStructuresThanTheCapStillAddUp) {
  GraphTable table;
  const std::uint32_t count = GraphTable::kMaxStructures + 50;
  for (std::uint32_t id = 1; id <= count; ++id) {
    table.Describe(id, 0, ShapeOf(std::to_string(id)));
    table.AddReplay(id, 2);
  }
  EXPECT_EQ(ReplayTotals(table).back(), (Total{"(other)", 50, 100}));
  EXPECT_EQ(Sum(ReplayTotals(table)).total_ns, 2 * count);
}

TEST(Rank, ComesFromTheEnginesProcessTitles) {
  EXPECT_EQ(collect::RankFromTitle("sglang::scheduler_DP0_TP3_EP3"), 3);
  EXPECT_EQ(collect::RankFromTitle("VLLM::Worker_PP1_TP12"), 12);
  EXPECT_EQ(collect::RankFromTitle("VLLM::EngineCore_DP2"), 2);
  EXPECT_EQ(collect::RankFromTitle("VLLM::EngineCore"), -1);
  EXPECT_EQ(collect::RankFromTitle("my_TPU_server"), -1);
}

}  // namespace
}  // namespace stepscope::inject_test
