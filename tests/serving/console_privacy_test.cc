#include <gmock/gmock.h>

#include <random>

#include "base/core/files.h"
#include "base/core/json.h"
#include "tests/serving/console_properties.h"
#include "tests/support/paths.h"

namespace stepscope::console {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

struct Quoting {
  std::string message, kept;
};

std::vector<Quoting> Quotings() {
  const std::string file = ReadFile(test::SourcePath("tests/data/logs/request_text.txt"));
  std::vector<Quoting> all(1);
  for (const std::string_view line : Split(file, '\n')) {
    if (line.starts_with("=> ")) {
      all.back().kept = line.substr(3);
    } else if (line.empty()) {
      all.emplace_back();
    } else if (!line.starts_with('#')) {
      all.back().message.append(all.back().message.empty() ? "" : "\n").append(line);
    }
  }
  std::erase_if(all, [](const Quoting& each) { return each.message.empty(); });
  return all;
}

// As each engine's logger writes a message, also behind a collector's prefix and as JSON.
std::vector<std::string> AsLogged(const std::string& message) {
  const auto each_line = [](const std::string& prefix, const std::string& text) {
    return prefix + Replaced(text, "\n", "\n" + prefix) + '\n';
  };
  const std::string sglang = "[2027-01-05 10:00:00 TP0] ERROR: " + message;
  return {each_line("(APIServer pid=1) ERROR 01-05 10:00:00 [serving.py:1] ", message), sglang + '\n',
          each_line("llm-1  | ", sglang), Replaced(sglang, "\n", "\r\n") + "\r\n",
          DumpJson({{"levelname", "ERROR"}, {"message", message}}, -1) + '\n'};
}

TEST(ConsolePrivacy, EachKindOfQuoteIsLeftOutAndItsReasonStays) {
  for (const auto& [message, kept] : Quotings()) {
    const std::string clean = secrets::Redactor().Text(message);
    EXPECT_THAT(clean, Not(ContainsRegex("SECRET|987654")));
    EXPECT_THAT(clean, HasSubstr(kept));
    EXPECT_EQ(secrets::Redactor().Text(clean), clean);
    for (const std::string& log : AsLogged(message)) {
      const std::string all = test::AllThatIsRead(log + "ERROR 01-05 10:00:01 [core.py:2] the next one\n", 50);
      EXPECT_THAT(all, Not(ContainsRegex("SECRET|987654"))) << log;
      EXPECT_THAT(all, testing::AllOf(HasSubstr(kept), HasSubstr("the next one"))) << log;
    }
  }
}

TEST(ConsolePrivacy, OrdinaryLinesAndSourceCodeStay) {
  const std::string log = R"(Decode batch, #running-req: 1, #token: 55, #new-token: 7, #cached-token: 0
Avg prompt throughput: 5.0 tokens/s, max_tokens=8
server_args=ServerArgs(piecewise_cuda_graph_tokens=[4, 8], device_ids=[0], tool_call_parser='qwen', stop=[])
args: {'limit_mm_per_prompt': {'image': 1}}, num_output_tokens=[3, 4]
slot update_slots: id  0 | task 3 | new prompt, n_ctx_slot = 4096, n_tokens = 9
vllm: error: unrecognized arguments: --x
Traceback (most recent call last):
  File "a.py", line 1, in f
    request = Request(
  File "a.py", line 2, in g
    outputs = self.model(input_ids=input_ids, prompt=prompt)
TypeError: f() missing 2 required positional arguments: 'a' and 'b'
AssertionError: res=<Response [400]>, res.text='{"error":{"message":"the model is asleep"}}'
)";
  EXPECT_EQ(FilterLog(log), log);
}

// Text that is printed without escaping may hold anything, but Python's and JSON's notations can be followed exactly.
TEST(ConsolePrivacy, NoEscapedValueGetsThroughWhateverItHolds) {
  const std::vector<std::string> parts = {"'",      "\"", "\\",           "\n",         "]",  "}", ")",
                                          "[",      "{",  ", ",           "=",          ": ", " ", "SECRET",
                                          "SECRET", "é",  "ValueError: ", "\", \"a\": "};
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    std::string text;
    for (auto count = random() % 12; count > 0; --count) text += parts[random() % parts.size()];
    std::string message = DumpJson({{"id", 1}, {i % 2 == 0 ? "prompt" : "content", text + "SECRET"}}, -1);
    for (int nesting = i % 3; nesting > 0; --nesting) message = DumpJson({{"detail", message}}, -1);
    const std::string log = "ERROR 01-05 10:00:00 [a.py:1] refused " + message + '\n';
    EXPECT_THAT(test::AllThatIsRead(log, 1 + i % 40), Not(HasSubstr("SECRET"))) << log;
  }
}

TEST(ConsolePrivacy, AKeyIsFoundInAnyPartOfAJsonRecord) {
  secrets::Redactor redactor;
  redactor.Learn("open-sesame");
  for (const std::string fields : {R"("open-sesame": 1)", R"("a": "open-sesame", "a": 2)"})
    EXPECT_THAT(FilterLog(R"({"level": "info", "message": "usage", )" + fields + "}", redactor),
                Not(HasSubstr("sesame")));
}

TEST(ConsolePrivacy, AnotherProcessGoesOnBetweenTheLinesOfAValue) {
  EXPECT_EQ(FilterLog("(A pid=1) prompt: one\n(B pid=2) it runs\n(A pid=1) two\n(A pid=1) INFO:     done\n"),
            "(A pid=1) prompt: [left out]\n(B pid=2) it runs\n(A pid=1) INFO:     done\n");
}

TEST(ConsolePrivacy, ACrashOrSilenceEndsAValue) {
  EXPECT_EQ(FilterLog("prompt: one\ntwo\nSegmentation fault\n"), "prompt: [left out]\nSegmentation fault\n");
  ConsoleReader reader;
  reader.Feed(Stream::kStdout, "prompt: one\ntwo\n", kSecond);
  reader.Feed(Stream::kStdout, "later\n", 9 * kSecond);
  EXPECT_EQ(reader.LastLines(9), "prompt: [left out]\nlater\n");
}

TEST(ConsolePrivacy, WhatFollowsLostBytesOrOverflowsALineIsLeftOut) {
  ConsoleReader reader;
  reader.Skip();
  reader.Feed(Stream::kStdout,
              "of SECRET\nSECRET\nINFO:     text='" + Replaced(std::string(50'000, 'x'), "x", "SECRET ") + "'\n");
  EXPECT_EQ(reader.LastLines(9), "INFO:     text=[left out]\n");
}

TEST(ConsolePrivacy, ItsPropertiesHoldForDamagedLogs) {
  const std::vector<Quoting> all = Quotings();
  std::mt19937 random(2);
  for (int i = 0; i < 100; ++i) {
    const std::vector<std::string> forms = AsLogged(all[random() % all.size()].message);
    std::string log = forms[random() % forms.size()] + all[random() % all.size()].message;
    for (int edits = 0; edits < 4; ++edits) log[random() % log.size()] = "\"'\\\n\r{]\x1b\xff"[random() % 9];
    EXPECT_EQ(test::FaultInConsole(log, 1 + i % 17), "") << log;
  }
}

}  // namespace
}  // namespace stepscope::console
