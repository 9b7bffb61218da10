// The lines that engines log about single requests and single steps.
#include <gtest/gtest.h>

#include <tuple>

#include "diagnosis/logs/server_list.h"
#include "tests/diagnosis/log_lines.h"

namespace stepscope::test {
namespace {

using requests::kNoCount, requests::kNoTime, requests::Request, requests::Table;

constexpr double kTenOClock = 1'767'607'200;  // The time 0 of the made-up lines, if their zone is UTC.

std::string TimeStats(double time, std::string_view id, double entry, double queue_ms, double forward_ms,
                      std::string_view rank = " TP0") {
  return SglangLine(time,
                    fmt::format("ReqTimeStats(rid={}, input_len=40, cached_input_len=16, output_len=5, attempts=0, "
                                "type=unified): queue_duration={:.2f}ms, forward_duration={:.2f}ms, entry_time={:.3f}",
                                id, queue_ms, forward_ms, kTenOClock + entry),
                    rank);
}

// Describes each row as "id: sent queued scheduled end", in milliseconds.
std::string RowsOfLog(std::string_view log) {
  const auto in_ms = [](Nanos time) {
    return time == kNoTime ? "-" : fmt::format("{:.0f}", Share(time, kMillisecond));
  };
  const servers::Evidence evidence = OnlyServerIn(log);
  std::vector<std::string> rows;
  rows.reserve(evidence.requests.requests.size());
  for (const Request& r : evidence.requests.requests)
    rows.push_back(
        fmt::format("{}: {} {} {} {}", r.id, in_ms(r.sent), in_ms(r.queued), in_ms(r.scheduled), in_ms(r.end)));
  return Join(rows, ", ");
}

TEST(RequestLines, FillTheTableInTheOrderOfArrival) {
  const std::string log = TimeStats(21, "7b54", 20.5, 100, 400) + TimeStats(22, "a0a4", 20, 1, 1999);
  EXPECT_EQ(RowsOfLog(log), "a0a4: 0 0 1 2000, 7b54: 500 500 600 1000");
  const Table table = OnlyServerIn(log).requests;
  const Request& first = table.requests.front();
  EXPECT_NEAR(Share(table.start_ns, kSecond), kTenOClock + 20, 1e-3);
  EXPECT_FALSE(table.from_client);
  EXPECT_EQ(
      std::tuple(first.input_tokens, first.cached_tokens, first.output_tokens, first.first_token, first.preemptions),
      std::tuple(40, 16, 5, kNoTime, kNoCount));
}

TEST(RequestLines, LeaveOutTheWarmUpProbesAndRequestsThatNeverRan) {
  std::string log = SglangStart(0);
  log.insert(log.rfind('['), TimeStats(8, "warm", 7, 1, 900));
  log += TimeStats(10, "HEALTH_CHECK_1", 10, 1, 9) + TimeStats(11, "gone", 11, 0, 0) + TimeStats(12, "a", 12, 1, 9);
  EXPECT_EQ(RowsOfLog(log), "a: 0 0 1 10");
  EXPECT_EQ(OnlyServerIn(log).requests.totals.failed, 1);
}

TEST(RequestLines, ReadEachRoleInTheOldAndTheNewFormat) {
  const std::string now = "ReqTimeStats(rid=a, bootstrap_room=7, input_len=9, cached_input_len=0, output_len=1, ";
  const std::string old = "Req Time Stats(rid=a, bootstrap_room=7, input len=9, output len=1, ";
  const std::string run = "queue_duration=3.00ms, forward_duration=11.00ms, ";
  const std::string parts = "(7.00ms) = alloc_wait(1.00ms) + bootstrap(2.00ms) + other(4.00ms); ";
  const std::pair<std::string, const char*> cases[] = {
      {old + "type=unified): " + run + "start_time=81.250", "a: 0 0 3 14"},
      {now + "attempts=1, type=prefill): bootstrap_duration=7.00ms, " + run +
           "entry_time=1767607200.000, transfer_speed=1.00 GB/s, transfer_total=2.00 MB",
       "a: 0 7 10 21"},
      {old + "type=prefill): bootstrap_queue_duration" + parts + run + "start=81.250, transfer_speed=42.00GB/s",
       "a: 0 7 10 21"},
      {now + "attempts=0, type=decode): bootstrap_duration=2.00ms, alloc_wait_duration=5.00ms, " +
           "transfer_duration=20.00ms, " + run + "entry_time=1767607200.000",
       "a: 0 27 30 41"},
      {old + "type=decode): prealloc_queue_duration" + parts + "transfer_duration=20.00ms; " + run + "start=81.250",
       "a: 0 27 30 41"}};
  for (const auto& [message, row] : cases) {
    EXPECT_EQ(RowsOfLog(SglangLine(0, message)), row) << message;
    EXPECT_EQ(OnlyServerIn(SglangLine(0, message)).requests.start_ns == 0, message.starts_with(old)) << message;
  }
}

TEST(RequestLines, APreemptedRequestEndsAtItsLineInAnyZone) {
  // It began at 10 s, was put back in the queue at 14 s, waited 3 s, and ended at 20.5 s.
  for (const double zone : {0.0, 5.5 * 3600, -8.0 * 3600}) {
    const std::string log = TimeStats(zone + 10, "a", 9, 0, 1000) +
                            SglangLine(zone + 14, "KV cache pool is full. Retract requests. #retracted_reqs: 1") +
                            TimeStats(zone + 20, "b", 14, 3000, 10'500) + TimeStats(zone + 21, "c", 21, 0, 900);
    EXPECT_EQ(RowsOfLog(log), "a: 0 0 0 1000, b: 1000 - 1000 11500, c: 12000 12000 12000 12900") << zone;
    EXPECT_EQ(OnlyServerIn(log).requests.requests[1].preemptions, 1);
  }
}

TEST(RequestLines, IdsAreDistinctAndHoldNoText) {
  EXPECT_EQ(RowsOfLog(TimeStats(1, "a", 0, 0, 900, " PP0") + TimeStats(1, "a", 0.002, 0, 900, " PP1") +
                      TimeStats(3, "a", 2, 0, 900)),
            "a: 0 0 0 900, a#2: 2000 2000 2000 2900");
  EXPECT_FALSE(Contains(RowsOfLog(TimeStats(1, "my <secret> plan", 0, 0, 900)), "secret"));
}

TEST(RequestLines, ACutLineGivesNoRow) {
  const std::string first = TimeStats(1, "a", 0, 0, 900), second = TimeStats(3, "b", 2.125, 0, 900);
  for (std::size_t size = 0; size < second.size(); ++size)
    EXPECT_EQ(RowsOfLog(first + second.substr(0, size)), "a: 0 0 0 900") << size;
}

TEST(RequestLines, OnlyTheLatestOfVeryManyAreKept) {
  logs::ServerList list;
  Table& few = list.Open("a", {}, true).evidence.requests;
  Table& many = list.Open("b", {}, true).evidence.requests;
  few.requests.push_back({.id = "only"});
  for (Nanos i = 0; i < Nanos{logs::ServerList::kMaxRequests}; ++i) {
    many.requests.push_back({.id = std::to_string(i), .sent = i, .end = i});
    list.LimitRequests();
  }
  Warnings warnings;
  const std::vector<servers::Evidence> both = list.Take("log", warnings);
  EXPECT_EQ(std::tuple(both[0].requests.requests.size(), both[0].notes.size()), std::tuple(1U, 0U));
  EXPECT_EQ(both[1].requests.requests.front().id, "30000");
  EXPECT_EQ(both[1].notes.at(0).code, "too_many_requests");
}

std::string Iteration(double time, int prompts, int tokens, int decoding, std::optional<double> milliseconds) {
  return VllmLine(time,
                  fmt::format("Engine 000: Iteration(5): {} context requests, {} context tokens, {} generation "
                              "requests, {} generation tokens{}, GPU KV cache usage: 1.0%",
                              prompts, tokens, decoding, decoding,
                              milliseconds ? fmt::format(", iteration elapsed time: {:.2f} ms", *milliseconds) : ""));
}

// Three requests decode for 5 s, in steps of 25 ms of which the lines give `share`. Then a prompt takes `seconds`.
std::string StepsThenPrompt(std::optional<double> share, int tokens, double seconds) {
  const auto logged = [&](double time) { return share ? std::optional(1000 * time * *share) : std::nullopt; };
  std::string log = Iteration(0, 3, 120, 0, logged(0.1));
  for (int i = 1; i <= 200; ++i) log += Iteration(i * 0.025, 0, 0, 3, logged(0.025));
  return log + Iteration(5 + seconds, 1, tokens, 3, logged(seconds));
}

TEST(IterationLines, NameALongPromptAndTheRequestsThatItStalled) {
  for (const std::string& totals : {VllmLoad(10, 130, 60, 4, 9), std::string()}) {
    const rules::Stretch timed = TotalOfLog(StepsThenPrompt(1, 1200, 4) + totals);
    EXPECT_EQ(
        std::tuple(timed.long_prefills.count, timed.long_prefills.seconds, timed.longest_prompt, timed.most_stalled),
        std::tuple(1, 4, 1200, 3));
    // Without a usable time, the lines' own times give a lower bound.
    EXPECT_EQ(TotalOfLog(StepsThenPrompt(std::nullopt, 1200, 4) + totals).long_prefills.seconds, 3);
    EXPECT_EQ(TotalOfLog(StepsThenPrompt(0.01, 1200, 4) + totals).long_prefills.seconds, 3);
    EXPECT_EQ(TotalOfLog(StepsThenPrompt(1, 60, 0.1) + totals).long_prefills.count, 0);
  }
}

TEST(IterationLines, ALongPromptOnAnIdleServerCountsOnlyIfAnotherWaited) {
  const std::string start = Iteration(0, 1, 40, 0, 100) + Iteration(0, 0, 0, 1, 25) + Iteration(7, 1, 1200, 0, 4000);
  const std::string next = Iteration(7, 2, 80, 1, 200) + VllmLoad(10, 130, 1, 0, 0);
  EXPECT_EQ(TotalOfLog(start + next).long_prefills.seconds, 4);
  EXPECT_EQ(TotalOfLog(start + Iteration(7, 0, 0, 1, 25) + next).long_prefills.count, 0);
}

TEST(IterationLines, GiveDecodeStepsOnlyIfTheirTimesAddUp) {
  const std::string totals = VllmLoad(10, 18, 60, 4, 9);
  EXPECT_EQ(StepsOfLog(StepsThenPrompt(1, 60, 0.1) + totals), "3: 25.0 ms x1");
  EXPECT_EQ(StepsOfLog(StepsThenPrompt(0.6, 60, 0.1) + totals), "");
  EXPECT_EQ(StepsOfLog(StepsThenPrompt(std::nullopt, 60, 0.1) + totals), "");
  EXPECT_NEAR(*TotalOfLog(StepsThenPrompt(1, 60, 0.1) + totals).output_tokens, 600, 1);
}

TEST(RequestAndIterationLines, DamageNeverBreaksTheEvidence) {
  std::mt19937 random(11);
  std::string of_requests = SglangLine(0, "KV cache pool is full. Retract requests. #retracted_reqs: 1"), of_steps;
  for (int i = 0; i < 20; ++i) {
    of_requests += TimeStats(i + 3, fmt::format("r{}", i % 15), i, 1000, 2000);
    of_steps += Iteration(2 * i, i % 2, 900 * (i % 2), 3, 2000) + (i % 5 == 4 ? VllmLoad(2 * i, 90, 9, 3, 5) : "");
  }
  for (int i = 0; i < 200; ++i) {
    std::string log = i % 2 == 0 ? of_requests : of_steps;
    for (int edit = 0; edit < 60; ++edit) log[random() % log.size()] = "0123456789 \n,.=\xff"[random() % 16];
    for (const servers::Evidence& evidence : ServersInLog(log)) EXPECT_EQ(FaultInEvidence(evidence), "") << log;
  }
}

}  // namespace
}  // namespace stepscope::test
