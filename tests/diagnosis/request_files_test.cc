#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "diagnosis/latency/stored.h"
#include "tests/diagnosis/request_file_properties.h"

namespace stepscope::test {
namespace {

// The prompt imitates the fields that follow it.
std::string SglangRecordLine(int number, bool as_event) {
  const std::string fields = fmt::format(
      R"("id": "r{0}", "prompt_tokens": {0}, "e2e_latency": 2.5, "request_received_ts": {1}, "before_queue": 0.25, )"
      R"("forward_entry_time": {1}.5, "prefill_finished_time": {1}.75, "first_token_latency": 1.0)",
      number, 1'800'000'000 + number);
  const std::string prompt = DumpJson(R"(", "id": "secret", "e2e_latency": 1})", -1);
  return as_event ? fmt::format(R"([2027-01-02 10:00:00] {{"event": "request.finished", "obj": {{"text": {}}}, )"
                                R"("out": {{"meta_info": {{{}}}}}}})",
                                prompt, fields) +
                        '\n'
                  : fmt::format(R"({{"request_parameters": {}, {}}})", prompt, fields) + '\n';
}

std::string StoredResultLine(int count) {
  requests::Table table{.start_ns = 1'800'000'000 * kSecond, .from_client = true};
  for (int i = 0; i < count; ++i) {
    const Nanos sent = i * kSecond;
    table.pauses.push_back({sent + 2 * kSecond, kSecond});
    table.requests.push_back({.id = std::to_string(i + 1),
                              .sent = sent,
                              .first_token = sent + kSecond,
                              .end = sent + 4 * kSecond,
                              .input_tokens = i,
                              .first_pause = static_cast<std::uint32_t>(i),
                              .pause_count = 1});
  }
  return DumpJson({{"completed", count}, {"request_table", latency::StoreRequests(table, {}, Json())}}, -1) + '\n';
}

TEST(RequestFiles, RecordsInAnyOrderAndChunksGiveTheSameRows) {
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    std::vector<std::string> lines(1 + random() % 20);
    for (std::size_t i = 0; i < lines.size(); ++i) lines[i] = SglangRecordLine(static_cast<int>(i), random() % 2 == 0);
    std::shuffle(lines.begin(), lines.end(), random);
    std::string text;
    for (const std::string& line : lines) text += line + (random() % 2 == 0 ? "INFO another line\r\n" : "");
    const requests::Table table = SglangRequestsIn(text, 1 + random() % 700);
    ASSERT_EQ(table.requests.size(), lines.size());
    EXPECT_EQ(table.start_ns, 1'800'000'000 * kSecond);
    for (int i = 0; const requests::Request& request : table.requests) {
      EXPECT_EQ(request.id, fmt::format("r{}", i));
      EXPECT_EQ(request.input_tokens, i++);
      EXPECT_NEAR(Share(request.scheduled - request.sent, kSecond), 0.5, 1e-6);
      EXPECT_EQ(request.ttft(), kSecond);
      EXPECT_EQ(request.latency(), 2500 * kMillisecond);
    }
  }
}

TEST(RequestFiles, RowsThatSpanChunksAreAllRead) {
  const request_files::ResultRuns read = RunsInResultText(StoredResultLine(9000) + StoredResultLine(3));
  ASSERT_EQ(read.runs.size(), 2U);
  EXPECT_EQ(read.runs[1].table.requests.size(), 3U);
  const requests::Table& table = read.runs[0].table;
  ASSERT_EQ(table.requests.size(), 9000U);
  EXPECT_EQ(table.requests.back().input_tokens, 8999);
  EXPECT_EQ(table.PausesOf(table.requests.back())[0].start, 9001 * kSecond);
}

TEST(RequestFiles, DamageNeverBreaksATable) {
  const std::vector<std::string> files = {
      SglangRecordLine(1, false) + SglangRecordLine(2, true) + SglangRecordLine(1, true), StoredResultLine(4),
      R"({"completed": 2, "start_times": [2.5, 1], "ttfts": [0.5, 1], "itls": [[0.1, 0.1, 0.1, 3], []]})"};
  const std::vector<std::string> pieces = {"", "9", "-", "e300", "99999999999", "\"", ",", "\n", "}", "\\", "\xff"};
  std::mt19937 random(2);
  for (int round = 0; round < 900; ++round) {
    std::string text = files[round % files.size()];
    for (auto edits = 1 + random() % 3; edits > 0; --edits) {
      const std::size_t place = random() % text.size(), length = random() % 3;
      text.replace(place, length, pieces[random() % pieces.size()]);
    }
    if (random() % 4 == 0) text.resize(random() % text.size());
    ASSERT_EQ(FaultInRequestFile(text), "") << text;
  }
}

}  // namespace
}  // namespace stepscope::test
