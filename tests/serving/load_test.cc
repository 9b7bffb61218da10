#include <gmock/gmock.h>

#include "base/core/files.h"
#include "base/core/text.h"
#include "diagnosis/requests/summary.h"
#include "serving/accuracy/problems.h"
#include "serving/bench/bench_formats.h"
#include "serving/bench/checks.h"
#include "serving/load/random_prompts.h"
#include "serving/load/reply_reader.h"
#include "tests/serving/reply_properties.h"
#include "tests/support/paths.h"

namespace stepscope::load {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Event i arrives at time 10 * (i + 1), in pieces of `piece` bytes.
Record ReadStream(Api api, const std::vector<std::string>& events, std::size_t piece = 1000) {
  Record record;
  ReplyReader reader(api, 3, /*keep_text=*/true, record);
  Nanos now = 0;
  for (const std::string& event : events) {
    const std::string bytes = ": comment\r\ndata: " + event + "\r\n\r\n";
    now += 10;
    for (std::size_t at = 0; at < bytes.size(); at += piece) reader.Feed(bytes.substr(at, piece), now);
  }
  reader.Finish({.status = 200}, now + 5);
  return record;
}

TEST(ReplyReader, SplitsANativeGapAmongItsTokensWhereverTheBytesAreCut) {
  for (std::size_t piece = 1; piece < 100; ++piece) {
    const Record record = ReadStream(
        Api::kNative,
        {R"({"text":"a","meta_info":{"prompt_tokens":7,"completion_tokens":1,"finish_reason":null}})",
         R"({"text":"a\u00e9c","meta_info":{"completion_tokens":3,"finish_reason":{"type":"length"}}})", "[DONE]"},
        piece);
    ASSERT_EQ(record.error, "");
    EXPECT_EQ(std::tie(record.ttft, record.latency, record.input_tokens, record.output_tokens),
              std::tuple(10, 30, 7, 3));
    EXPECT_THAT(record.itls, ElementsAre(5, 5));
    EXPECT_EQ(record.text, "aéc");
  }
}

TEST(ReplyReader, ARoleAloneIsNoToken) {
  const Record record =
      ReadStream(Api::kChat, {R"({"choices":[{"delta":{"role":"assistant","content":null}}]})",
                              R"({"choices":[{"delta":{"reasoning_content":"a"}}]})",
                              R"({"choices":[{"delta":{"content":"b"},"finish_reason":"stop"}]})",
                              R"({"choices":[],"usage":{"prompt_tokens":2,"completion_tokens":5}})", "[DONE]"});
  EXPECT_EQ(std::tie(record.ttft, record.output_tokens, record.text), std::tuple(20, 5, "ab"));
  EXPECT_THAT(record.itls, ElementsAre(2, 2, 2, 2));
}

TEST(ReplyReader, WithoutUsageOnlyAReachedLimitGivesACount) {
  EXPECT_EQ(ReadStream(Api::kCompletions, {R"({"choices":[{"text":"a","finish_reason":"length"}]})"}).output_tokens, 3);
  EXPECT_EQ(ReadStream(Api::kCompletions, {R"({"choices":[{"text":"a"}]})", "[DONE]"}).output_tokens, std::nullopt);
}

TEST(ReplyReader, FaultsUnderStatus200AreFailures) {
  const std::string token = R"({"text":"a","meta_info":{"completion_tokens":1}})";
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{token}, "cut short"},
      {{"[DONE]"}, "no output"},
      {{token, R"({"text":)", "[DONE]"}, "not valid JSON"},
      {{token, R"({"error":{"message":"boom"}})", "[DONE]"}, "boom"},
      {{token, R"({"object":"error","message":"flat"})", "[DONE]"}, "flat"},
      {{R"({"text":"","meta_info":{"finish_reason":{"type":"abort"}}})", "[DONE]"}, "aborted"},
  };
  for (const auto& [events, cause] : cases) EXPECT_THAT(ReadStream(Api::kNative, events).error, HasSubstr(cause));
}

TEST(ReplyReader, ATokenIsOutputInAnyFieldOrAGrowingCount) {
  const std::string role = R"({"choices":[{"delta":{"role":"assistant","content":""}}]})";
  const std::string usage = R"({"choices":[],"usage":{"prompt_tokens":2,"completion_tokens":3}})";
  const auto delta = [](const std::string& fields) { return R"({"choices":[{"delta":{)" + fields + "}}]}"; };
  const auto counted = [](int total, const std::string& text) {
    return R"({"choices":[{"delta":{"content":")" + text + R"("}}],"usage":{"completion_tokens":)" +
           std::to_string(total) + "}}";
  };
  const std::string call = delta(R"("tool_calls":[{"function":{"arguments":"x"}}])"), empty = delta(R"("content":"")");
  const std::vector<std::string> cases[] = {{call, call, call},
                                            {empty, empty, empty},
                                            {empty, empty, delta(R"("content":"held back")")},
                                            {counted(1, ""), counted(2, ""), counted(3, "held back")}};
  for (const std::vector<std::string>& tokens : cases) {
    const Record record = ReadStream(Api::kChat, {role, tokens[0], tokens[1], tokens[2], usage, "[DONE]"});
    EXPECT_EQ(std::tie(record.error, record.ttft), std::tuple("", 20)) << tokens[0];
    EXPECT_THAT(record.itls, ElementsAre(10, 10)) << tokens[0];
  }
  EXPECT_THAT(ReadStream(Api::kChat, {role, "[DONE]"}).error, HasSubstr("no output"));
}

TEST(ReplyReader, FollowsTheStandardOfEventStreams) {
  const auto read = [](const std::string& bytes, std::size_t piece) {
    Record record;
    ReplyReader reader(Api::kCompletions, 3, /*keep_text=*/true, record);
    for (std::size_t at = 0; at < bytes.size(); at += piece) reader.Feed(bytes.substr(at, piece), 1);
    reader.Finish({.status = 200}, 2);
    return record;
  };
  const std::string token = "id: 1\ndata: {\"choices\":\ndata:[{\"text\":\"a\"}]}\n\n";
  for (const char* end : {"\n", "\r", "\r\n"}) {
    for (std::size_t piece = 1; piece < 30; ++piece) {
      const Record whole = read(Replaced(token + token + "data: [DONE]\n\ndata: junk\n\n", "\n", end), piece);
      EXPECT_EQ(std::tie(whole.error, whole.text), std::tuple("", "aa"));
      EXPECT_THAT(read(Replaced(token + "event: error\ndata: full\n\ndata: [DONE]\n\n", "\n", end), piece).error,
                  HasSubstr("full"));
    }
  }
}

TEST(ReplyReader, ADamagedReplyReadsTheSameWhereverItIsCut) {
  for (const auto& file : std::filesystem::directory_iterator(test::SourcePath("tests/fuzz/replies"))) {
    const std::string whole = ReadFile(file.path());
    std::mt19937 random(7);
    for (int round = 0; round < 300; ++round) {
      std::string bytes = whole;
      for (int edit = 0; edit < round % 4; ++edit) {
        const std::string part = whole.substr(random() % whole.size(), 1 + random() % 60);
        const std::size_t at = random() % bytes.size();
        bytes.replace(at, random() % 20, part);
      }
      ASSERT_EQ(test::FaultInReading(bytes, 1 + round % 37), "") << bytes;
    }
  }
}

TEST(Summary, GoodputCountsRequestsWithinEveryLimit) {
  const auto request = [](Nanos ttft, Nanos latency) {
    return Record{.ttft = ttft * kMillisecond, .latency = latency * kMillisecond, .output_tokens = 11};
  };
  const requests::SummaryOptions limits{{{requests::Latency::kTtft, 100}, {requests::Latency::kTpot, 10}}};
  const std::vector<Record> records = {request(100, 200), request(101, 150), request(50, 160), {.error = "cut"}};
  const requests::Goodput goodput =
      requests::Summarise(records, 2 * kSecond, true, limits).goodput.value_or(requests::Goodput{});
  EXPECT_EQ(std::tie(goodput.requests_per_second, goodput.attainment), std::tuple(0.5, 0.25));
  EXPECT_FALSE(requests::Summarise(records, 2 * kSecond, false, limits).goodput);
}

TEST(Checks, SayWhenTheServerDidLessThanItWasAskedFor) {
  const workload::Dataset dataset({.num_prompts = 2, .random_input_len = 1000, .random_output_len = 20});
  const auto codes = [&](int input, int output, bool ignores_eos) {
    const std::vector<Record> records = {{.input_tokens = input, .output_tokens = output},
                                         {.error = "reset", .output_tokens = 0, .prompt = 1}};
    std::string all;
    for (const Warning& warning : bench::CheckLengths(dataset.LengthsOf(records), ignores_eos)) all += warning.code;
    return all;
  };
  EXPECT_EQ(codes(980, 20, true), "");
  EXPECT_EQ(codes(300, 20, true), "short_prompts");
  EXPECT_EQ(codes(1000, 3, true), "short_replies");
  EXPECT_EQ(codes(1000, 3, false), "");
}

TEST(Checks, DistinguishALateClientFromAMissedRate) {
  // Request i is due at 100 i ms.
  const auto codes = [](const std::function<void(int, Record&)>& change) {
    std::vector<Record> records;
    for (int i = 0; i < 120; ++i) {
      Record& record = records.emplace_back(Record{.ttft = kSecond / 20, .input_tokens = 1, .output_tokens = 1});
      change(i, record);
      record.start = i * kSecond / 10 + record.slot_wait + record.lateness;
    }
    std::string all;
    const bench::BenchRun run{.summary = requests::Summarise(records, 20 * kSecond, true),
                              .pacing = requests::MeasurePacing(records)};
    for (const Warning& warning : bench::CheckRun(run, records)) all += warning.code;
    return all;
  };
  EXPECT_EQ(codes([](int, Record&) {}), "");
  EXPECT_EQ(codes([](int i, Record& record) { record.ttft = i == 110 ? 5 * kSecond : record.ttft; }), "");
  EXPECT_EQ(codes([](int i, Record& record) { record.slot_wait = i * kSecond / 20; }), "offered_rate_missed");
  EXPECT_EQ(codes([](int i, Record& record) { record.ttft += i * kSecond / 20; }), "offered_rate_missed");
  EXPECT_EQ(codes([](int i, Record& record) { record.lateness = i == 9 ? kSecond : 0; }), "client_late");
}

TEST(Arrivals, KeepTheirRateAtAnyBurstinessAndFollowARamp) {
  const auto end_of = [](const Pace& pace) {
    Arrivals arrivals(pace);
    Nanos last = 0;
    for (int i = 0; i < pace.count; ++i) last = arrivals.Next();
    return requests::Seconds(last);
  };
  for (const double burstiness : {0.2, 1.0, 5.0, HUGE_VAL})
    EXPECT_NEAR(end_of({.rate = 100, .burstiness = burstiness, .count = 20'000}), 200, 10) << burstiness;
  // The integral of 1 / rate over the requests.
  EXPECT_NEAR(end_of({.burstiness = HUGE_VAL, .ramp = Ramp{RampShape::kLinear, 10, 100}, .count = 9000}),
              100 * std::log(10), 0.5);
}

TEST(Summary, FollowsTheDefinitionsAndLeavesFailuresOut) {
  constexpr Nanos kMs = 1'000'000;
  const requests::Summary summary = requests::Summarise(
      {{.ttft = 100 * kMs,
        .latency = 500 * kMs,
        .itls = {100 * kMs, 300 * kMs},
        .input_tokens = 10,
        .output_tokens = 3},
       {.start = 900 * kMs, .ttft = 300 * kMs, .latency = 300 * kMs, .input_tokens = 20, .output_tokens = 1},
       {.error = "cut", .ttft = 999 * kMs, .input_tokens = 99, .output_tokens = 99}},
      2000 * kMs, true);
  const Json run = ToJson(bench::BenchRun{.summary = summary});
  const std::pair<const char*, double> expected[] = {
      {"completed", 2},       {"failed", 1},        {"total_throughput", 17},       {"output_throughput", 2},
      {"mean_ttft_ms", 200},  {"std_ttft_ms", 100}, {"p90_ttft_ms", 280},           {"mean_tpot_ms", 200},
      {"median_itl_ms", 200}, {"concurrency", 0.4}, {"max_output_tokens_per_s", 3}, {"max_concurrent_requests", 1}};
  for (const auto& [field, value] : expected) EXPECT_DOUBLE_EQ(run[field].get<double>(), value) << field;
  EXPECT_EQ(requests::Summarise({Record{}}, kMs, true).output_throughput, std::nullopt);
}

TEST(BenchFormats, KeepTheReleasedFieldsInTheirOrder) {
  const auto fields = [](const Json& run) {
    std::vector<std::string> names;
    for (const auto& field : run.items()) {
      if (field.key() != "interrupted") names.push_back(field.key());
    }
    return names;
  };
  const std::string released = ReadFile(test::SourcePath("tests/app/pinned/released/bench.jsonl"));
  const std::vector<std::string> first = fields(ParseJson(Split(released, '\n').front()));
  std::vector<std::string> today = fields(ToJson(bench::BenchRun{.requests = {Record{}}}));
  std::erase_if(today, [&](const std::string& name) { return std::ranges::count(first, name) == 0; });
  EXPECT_EQ(today, first);
}

TEST(BenchFormats, ACsvRowHasNoListsAndNoFormulas) {
  const test::TemporaryFolder folder;
  bench::AppendRow(folder.path() / "t.csv", {.tag = "=1,2", .max_concurrency = 8, .requests = {Record{}}});
  const std::string csv = ReadFile(bench::AppendRow(folder.path() / "t.csv", {.backend = "vllm"}));
  EXPECT_THAT(Split(csv, '\n'), ElementsAre(HasSubstr(",max_concurrent_requests,accept_length,repeat,"),
                                            testing::StartsWith("\"'=1,2\",,,,random,1000,42,,8,"),
                                            testing::StartsWith(",vllm,,,random,1000,42,,,"), ""));
}

TEST(BenchFormats, ATableWithOtherColumnsIsLeftAsItIs) {
  const test::TemporaryFolder folder;
  const std::string theirs = folder.Write("t.csv", "a,b\n1,2\n");
  EXPECT_EQ(bench::AppendRow(theirs, {}), folder.path() / "t-2.csv");
  EXPECT_EQ(bench::AppendRow(theirs, {}), folder.path() / "t-2.csv");
  EXPECT_EQ(ReadFile(theirs), "a,b\n1,2\n");
}

TEST(Lengths, AreThoseOfNumpy) {
  std::mt19937 random(42);
  std::vector<int> drawn(5);
  for (int& length : drawn) length = DrawBetween(random, 1, 100);
  // numpy.random.seed(42); numpy.random.randint(1, 101, 5)
  EXPECT_THAT(drawn, ElementsAre(52, 93, 15, 72, 61));
}

TEST(Answers, KeepSignsAndDecimals) {
  const std::pair<const char*, double> cases[] = {{"so 3 + 4 = 7.", 7},
                                                  {"#### -10", -10},
                                                  {"costs $1,234.50 in all", 1234.5},
                                                  {"it is 18.00", 18},
                                                  {"that is 10-3", 3},
                                                  {"a loss of -$5", -5},
                                                  {"\u22122 degrees", -2},
                                                  {"1,2,3", 3},
                                                  {"about .5", 0.5},
                                                  {"#### 4\nChecked 2 times", 4},
                                                  {"#### Step 1\nIt is 9", 9},
                                                  {"\\boxed{007}", 7}};
  for (const auto& [text, value] : cases) EXPECT_EQ(accuracy::ReadAnswer(text), value) << text;
  EXPECT_EQ(accuracy::ReadAnswer("no idea - sorry."), std::nullopt);
}

TEST(GeneratedProblems, DifferAndTheirSumsAreRight) {
  std::set<std::string> questions;
  for (const accuracy::Problem& problem : accuracy::GenerateProblems(700)) {
    questions.insert(problem.question);
    std::istringstream text(problem.solution);
    const std::vector<std::string> words{std::istream_iterator<std::string>(text), {}};
    double result = -1;
    for (std::size_t i = 3; i < words.size(); ++i) {
      if (words[i] != "=") continue;
      const double a = std::stod(words[i - 3]), b = std::stod(words[i - 1]);
      const char operation = words[i - 2][0];
      result = operation == '+' ? a + b : operation == '-' ? a - b : operation == '*' ? a * b : a / b;
      EXPECT_EQ(result, std::stod(words[i + 1])) << problem.solution;
    }
    EXPECT_EQ(result, problem.answer);
    EXPECT_GT(problem.answer, 0);
  }
  EXPECT_EQ(questions.size(), 700);
}

}  // namespace
}  // namespace stepscope::load
