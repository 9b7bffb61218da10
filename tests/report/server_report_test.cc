#include "report/sections/server_report.h"

#include <gmock/gmock.h>

#include <string>
#include <utility>
#include <vector>

#include "report/html/page.h"
#include "report/sections/server_times.h"
#include "report/sections/triage_report.h"

namespace stepscope::sections {
namespace {

using servers::Clock, testing::ContainsRegex, testing::HasSubstr, testing::Not;

constexpr Nanos kNoon = 1'767'355'200 * kSecond;  // On 2 January 2026.

// Adds `seconds` of decoding, in which a step takes 10 ms and another millisecond for each request.
void AddDecoding(servers::Evidence& evidence, std::int64_t batch, int seconds, double waiting = 0) {
  for (int i = 0; i < seconds; ++i) {
    const Nanos before = evidence.timeline.empty() ? kNoon : evidence.timeline.blocks().back().end_ns;
    vitals::Sample sample{.time_ns = before + kSecond, .length = kSecond, .decode_only = true};
    sample.vitals.running = batch;
    sample.vitals.waiting = waiting;
    sample.vitals.kv_cache_usage = 0.1;
    sample.vitals.output_tokens = 100;
    sample.steps = {.batch = batch, .step = (10 + batch) * kMillisecond};
    evidence.timeline.Add(sample, evidence.server);
  }
}

servers::Evidence LogOf(const std::string& name, Clock clock = Clock::kLocal) {
  servers::Evidence evidence{.sources = {{.path = name + ".log"}}, .clock = clock};
  evidence.server.name = name;
  evidence.server.limits.max_running = 64;
  AddDecoding(evidence, 4, 60);
  return evidence;
}

std::string ServerText(const ServerAnalyses& analyses, const TriageOptions& options = {}) {
  return render::ToText(TriageDocument({}, analyses, options), {});
}

TEST(ServerClock, PrintsTimesAsTheLogWroteThem) {
  const auto range = [](Clock clock, Nanos length) {
    return ServerClock({.clock = clock, .starts = {kNoon, kNoon + length * kSecond}}).FormatRange();
  };
  EXPECT_EQ(range(Clock::kLocal, 65), "2026-01-02 12:00:00 to 12:01:05");
  EXPECT_EQ(range(Clock::kLocal, 43'200), "2026-01-02 12:00:00 to 2026-01-03 00:00:00");
  EXPECT_EQ(range(Clock::kNoYear, 43'200), "01-02 12:00:00 to 01-03 00:00:00");
  EXPECT_EQ(range(Clock::kAbsolute, 65), "2026-01-02 12:00:00 UTC to 12:01:05 UTC");
  EXPECT_EQ(range(Clock::kElapsed, 90'065), "+0:00:00 to +25:01:05");
  EXPECT_EQ(range(Clock::kNone, 65), "");
}

TEST(ServerReport, OpensWithTheLimitAndSaysWhenItHeld) {
  servers::Evidence evidence = LogOf("server");
  AddDecoding(evidence, 64, 180, 30);
  const ServerAnalyses analyses = {servers::Analyse(std::move(evidence))};
  const std::string text = ServerText(analyses);
  EXPECT_THAT(text, testing::StartsWith("Stepscope triage\n================\nThis server is limited by its cap"));
  EXPECT_THAT(text, HasSubstr("running requests (from 12:01:00, for 3 min in all)"));
  EXPECT_THAT(text, ContainsRegex("12:01:00 +3 min +request_limit +100.0% +64.0 +30.0 +10.0% +100 +74.0 ms"));
  const Json json = TriageJson({}, analyses, {});
  EXPECT_EQ(json["traces"], Json::array());
  EXPECT_EQ(json["findings"][0]["gain"], nullptr);
  EXPECT_EQ(json["findings"][0]["since_ns"], kNoon + 60 * kSecond);
  EXPECT_EQ(json["servers"][0]["output_tokens"], 24'000);
  EXPECT_EQ(json["servers"][0]["phases"][0]["limit"], nullptr);
  EXPECT_EQ(json["servers"][0]["phases"][1]["limit"], "request_limit");
}

TEST(ServerReport, ALongTableKeepsTheCommonRowsAndTheRangeOfBatches) {
  servers::Evidence evidence = LogOf("server");
  for (int batch = 1; batch <= 60; ++batch) AddDecoding(evidence, batch, batch == 40 || batch == 48 ? 30 : 1);
  const ServerAnalyses analyses = {servers::Analyse(std::move(evidence))};
  const std::string text = ServerText(analyses);
  for (const int batch : {1, 2, 4, 17, 40, 48})
    EXPECT_THAT(text, ContainsRegex("\n +" + std::to_string(batch) + " +" + std::to_string(10 + batch) + ".0 ms"));
  EXPECT_THAT(text, HasSubstr("8 of 60 batch sizes"));
  EXPECT_THAT(ServerText(analyses, {.min_share = 0}), ContainsRegex("\n +59 +69.0 ms"));
  EXPECT_EQ(TriageJson({}, analyses, {})["servers"][0]["decode"].size(), 60);
}

TEST(ServerReport, SavedMetricsGiveLatenciesButNothingThatRestsOnTheirSpacing) {
  servers::Evidence evidence;
  vitals::Sample sample{.time_ns = kSecond};
  sample.vitals.running = 2;
  sample.vitals.output_tokens = 500;
  sample.vitals.first_token = {.count = 10, .mean = 0.5};
  sample.vitals.queue_time = {.count = 10, .mean = 0.01};
  sample.vitals.prefill_time = {.count = 10, .mean = 0.2};
  evidence.scrapes.Add(sample, evidence.server);
  const ServerAnalyses analyses = {servers::Analyse(std::move(evidence))};
  EXPECT_THAT(ServerText(analyses),
              HasSubstr("500 ms over 10 requests: queue 10.0 ms, prefill 200 ms, the rest 290 ms"));
  const Json server = TriageJson({}, analyses, {})["servers"][0];
  EXPECT_EQ(server["output_tokens"], 500);
  EXPECT_EQ(server["start_ns"], nullptr);
  for (const char* key : {"busy_ns", "running", "output_tokens_per_second"}) EXPECT_EQ(server["metrics"][key], nullptr);
}

TEST(ServerReport, ALogWithoutTimesKeepsItsStepsAndShowsNoTime) {
  const ServerAnalyses analyses = {servers::Analyse(LogOf("server", Clock::kNone))};
  const std::string text = ServerText(analyses);
  EXPECT_THAT(text, HasSubstr("14.0 ms"));
  for (const char* absent : {"12:0", "with requests", "Phases"}) EXPECT_THAT(text, Not(HasSubstr(absent)));
  EXPECT_EQ(html::TriagePage({}, analyses, {}, {}, {}, 0)["server_views"][0]["points"], nullptr);
}

TEST(ServerReport, ACrashOnAnyServerComesFirstAndItsTracebackStaysText) {
  servers::Evidence limited = LogOf("a"), crashed = LogOf("b");
  AddDecoding(limited, 64, 180, 30);
  crashed.crashes = {
      {.time_ns = kNoon + 61 * kSecond,
       .cause = {.message = "ValueError: no",
                 .detail = "Traceback\n  File \"a.py\"\n   ```\n  ^^^\n\x1b[2JValueError: no\nframe #0: 0x7f"}}};
  crashed.crash_count = 1;
  const ServerAnalyses analyses = {servers::Analyse(std::move(limited)), servers::Analyse(std::move(crashed))};
  const std::string text = ServerText(analyses);
  EXPECT_THAT(text, HasSubstr("1. The engine crashed (server b, at 12:01:01)"));
  EXPECT_THAT(text, HasSubstr("2. Requests wait at the limit on running requests (server a, from"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  EXPECT_THAT(render::ToMarkdown(TriageDocument({}, analyses, {})),
              ContainsRegex("\n   ````text\n     File \"a.py\"\n      ```\n   [^\n]*ValueError: no\n   ````\n"));
}

TEST(ServerReport, AFleetsReportIsCutButKeepsTheServerWithAFinding) {
  ServerAnalyses analyses;
  for (int i = 0; i < 30; ++i) {
    servers::Evidence evidence = LogOf("pod" + std::to_string(i));
    if (i == 29) AddDecoding(evidence, 64, 180, 30);
    evidence.notes = {{"shared", "All have this note."}};
    analyses.push_back(servers::Analyse(std::move(evidence)));
  }
  const std::string text = ServerText(analyses, {.brief = true});
  EXPECT_THAT(text, HasSubstr("Phases on server pod29"));
  EXPECT_THAT(text, HasSubstr("Note: Server pod0 and 29 others: All have this note."));
  EXPECT_THAT(text, HasSubstr("--min-share 0 shows 28 more servers."));
  EXPECT_EQ(TriageJson({}, analyses, {})["servers"].size(), 30);
}

}  // namespace
}  // namespace stepscope::sections
