// Checks when a server counts as frozen or overloaded. All times are simulated.
#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "diagnosis/requests/pacing.h"
#include "serving/load/freeze_detector.h"

namespace stepscope::load {
namespace {

class SilentServer : public testing::Test, public Progress {
 protected:
  void Note(std::string_view message) override { notes_.emplace_back(message); }

  // Returns the second at which the detector gives up. The engine is not known, so nothing is scraped.
  static int GivesUpAt(FreezeDetector& watch, int from = 0) {
    for (int second = from; second < 10'000; ++second) {
      try {
        watch.Check(second * kSecond, 3);
      } catch (const ServerFrozen&) {
        return second;
      }
    }
    return -1;
  }

  std::vector<std::string> notes_;
  const server::Server server_{{.url = "http://127.0.0.1:1"}, *this};
};

TEST_F(SilentServer, IsReportedSoonAndGivenUpAfterMinutes) {
  FreezeDetector watch(server_);
  watch.Expect(1024, 0);
  EXPECT_EQ(GivesUpAt(watch), 300);
  ASSERT_EQ(notes_.size(), 5);
  EXPECT_THAT(notes_[0],
              testing::HasSubstr("nothing has arrived from http://127.0.0.1:1 for 15 s, with 3 requests open"));
  watch.Reset(1000 * kSecond);
  EXPECT_EQ(GivesUpAt(watch, 1000), 1300);
}

TEST_F(SilentServer, LongRequestsAndALongTimeoutGetMoreTime) {
  FreezeDetector prefill(server_), unstreamed(server_), allowed(server_, 900 * kSecond);
  prefill.Expect(100'000, 0);
  unstreamed.Expect(0, 4000);
  EXPECT_EQ(GivesUpAt(prefill), 2000);
  EXPECT_EQ(GivesUpAt(unstreamed), 2000);
  EXPECT_EQ(GivesUpAt(allowed), 900);
}

// Simulates sixty requests at five per second, on a server that prefills one at a time.
bool BacklogGrows(Nanos short_prefill, const std::set<int>& long_ones, Nanos long_prefill) {
  std::vector<requests::Record> records;
  Nanos free_at = 0;
  for (int i = 0; i < 60; ++i) {
    const Nanos start = i * kSecond / 5;
    free_at = std::max(free_at, start) + (long_ones.contains(i) ? long_prefill : short_prefill);
    records.push_back({.start = start, .ttft = free_at - start, .input_tokens = long_ones.contains(i) ? 4000 : 50});
  }
  return requests::MeasurePacing(records).value().backlog_grew;
}

TEST(Backlog, TwoLongPromptsAreNoOverloadWhereverTheyFall) {
  for (int first = 0; first < 60; first += 3) {
    for (int second = first + 1; second < 60; second += 3) {
      EXPECT_FALSE(BacklogGrows(50 * kMillisecond, {first, second}, 5 * kSecond)) << first << " " << second;
    }
  }
}

TEST(Backlog, OverloadIsFoundWithOrWithoutLongPrompts) {
  EXPECT_TRUE(BacklogGrows(300 * kMillisecond, {}, 0));
  EXPECT_TRUE(BacklogGrows(300 * kMillisecond, {22, 41}, 5 * kSecond));
  EXPECT_TRUE(BacklogGrows(50 * kMillisecond, {2, 8, 14, 20, 26, 32, 38, 44, 50, 56}, 3 * kSecond));
}

}  // namespace
}  // namespace stepscope::load
