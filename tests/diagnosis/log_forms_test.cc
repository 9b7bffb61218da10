#include <gtest/gtest.h>

#include <functional>
#include <map>

#include "base/core/json.h"
#include "diagnosis/logs/keyword_set.h"
#include "diagnosis/logs/stamp.h"
#include "tests/diagnosis/log_lines.h"

namespace stepscope::test {
namespace {

// Describes all that should not depend on how a log was saved.
std::string DigestOfLog(std::string_view log) {
  const servers::Evidence evidence = OnlyServerIn(log);
  const rules::Stretch total = evidence.timeline.Total();
  std::string digest =
      fmt::format("{} {} {}-{} busy {} out {} in {} starts {} {}", evidence.server.engine->id, evidence.server.model,
                  total.start_ns, total.end_ns, total.busy, total.output_tokens.value_or(-1),
                  total.input_tokens.value_or(-1), evidence.start_count, evidence.server.startup.total.value_or(0));
  for (const rules::StepRow& row : evidence.timeline.steps().Rows())
    digest += fmt::format(" {}:{}", row.batch, row.step);
  for (const servers::Crash& crash : evidence.crashes)
    digest += fmt::format(" {} {}", crash.time_ns, crash.cause.message);
  return digest;
}

using LineDressing = std::function<std::string(const std::string&)>;

std::string Dressed(std::string_view log, const LineDressing& dress) {
  std::string dressed;
  for (const std::string_view line : Split(log, '\n')) {
    if (!line.empty()) dressed += dress(std::string(line)) + '\n';
  }
  return dressed;
}

LineDressing WithPrefix(const std::string& prefix) {
  return [=](const std::string& line) { return prefix + line; };
}

std::string VllmLogWithCrash() {
  std::string log = VllmLine(0, "vLLM API server version 0.11.0") +
                    VllmLine(1, "non-default args: {'model': 'org/m'}") +
                    VllmLine(20, "Starting vLLM API server 0 on http://0.0.0.0:8000") +
                    "(APIServer pid=7) INFO:     Application startup complete.\n";
  for (int i = 3; i < 12; ++i) log += VllmLoad(10 * i, i % 4 == 0 ? 900 : 0, 400, 8, 20);
  log += VllmLine(115, "EngineCore encountered a fatal error.", "ERROR");
  const std::string traceback = PythonTraceback("RuntimeError: the index is out of range", "vllm");
  return log +
         Dressed(traceback, [](const std::string& line) { return std::string(Trim(VllmLine(115, line, "ERROR"))); });
}

TEST(LogForms, AnyWayOfSavingALogGivesTheSameResult) {
  const std::string stamp = "2026-01-05T17:00:00.123456789Z";
  const std::map<std::string, LineDressing> dressings = {
      {"CRLF", [](const std::string& line) { return line + '\r'; }},
      {"colour", [](const std::string& line) { return "\x1b[1;36m" + line.substr(0, 9) + "\x1b[0m" + line.substr(9); }},
      {"indented", WithPrefix("    ")},
      {"quoted", WithPrefix("> ")},
      {"NUL bytes", WithPrefix(std::string(3, '\0'))},
      {"overwritten bar", WithPrefix("Loading:  50%|#####     | 1/2 [00:01<00:01,  1.00it/s]\r")},
      {"docker", WithPrefix(stamp + ' ')},
      {"compose", WithPrefix("llm-1  | " + stamp + ' ')},
      {"node", WithPrefix(stamp + " stdout F ")},
      {"kubectl", WithPrefix("[pod/llm-5d8f7c/server] ")},
      {"journald", WithPrefix("Jan  5 17:00:00 gpu-1 python[812]: ")},
      {"ray", WithPrefix("\x1b[36m(ServeReplica:app:LLM pid=81, ip=10.0.0.1)\x1b[0m ")},
      {"srun", WithPrefix(" 0: ")},
      {"docker's JSON",
       [&](const std::string& line) {
         return DumpJson({{"log", line + '\n'}, {"time", stamp}}, -1);
       }},
      {"journald's JSON",
       [](const std::string& line) {
         return DumpJson({{"__REALTIME_TIMESTAMP", "1767632400000000"}, {"MESSAGE", line}}, -1);
       }},
      {"a shipper's JSON",
       [&](const std::string& line) {
         return DumpJson({{"@timestamp", stamp}, {"message", line}}, -1);
       }},
  };
  for (const std::string& log :
       {SimulateSglang(2, 0.02, 1).text + SteadyDecode(400, 0, 1) + SglangCrash(402), VllmLogWithCrash()}) {
    const std::string plain = DigestOfLog(log);
    EXPECT_TRUE(Contains(plain, "org/m") && plain.ends_with("the index is out of range")) << plain;
    for (const auto& [name, dress] : dressings) EXPECT_EQ(DigestOfLog(Dressed(log, dress)), plain) << name;
    EXPECT_EQ(DigestOfLog("Here is my log:\n```\n" + log + "```\n"), plain);
  }
}

TEST(LogForms, FindsALoadLineAfterOtherText) {
  const std::string log = SteadyDecode(0, 0, 5), plain = DigestOfLog(log);
  for (const char* before : {"Loading:  50%|#####     | 1/2 [00:01<00:01,  1.00it/s]", "llm-5d8f7c server ", "^C",
                             "[2026-01-05 10:00:00 TP3] tuned for ('bf16', 8)", "[aiter] done"}) {
    EXPECT_EQ(DigestOfLog(Dressed(log, WithPrefix(before))), plain) << before;
  }
  EXPECT_EQ(DigestOfLog(Replaced(log, "\n", "")), plain);
  EXPECT_EQ(DigestOfLog(std::string(700'000, 'x') + '\n' + log), plain);
}

TEST(LogForms, ReadsLinesWithOtherHeadersOrNone) {
  std::string bare, dynamo, json;
  for (int i = 0; i < 3; ++i) {
    const std::string message = DecodeMessage(8, 8001 + 320 * i, 320);
    bare += "  " + message + '\n';
    dynamo += fmt::format("2026-01-05T10:00:0{}.000000Z  INFO scheduler.log_decode_stats: {}\n", i, message);
    json += DumpJson({{"asctime", "2026-01-05 " + TimeOfDay(i) + ",000"}, {"levelname", "INFO"}, {"message", message}},
                     -1) +
            '\n';
  }
  for (const auto& [log, clock] : std::map<std::string, servers::Clock>{
           {bare, servers::Clock::kNone}, {dynamo, servers::Clock::kAbsolute}, {json, servers::Clock::kLocal}}) {
    EXPECT_EQ(StepsOfLog(log), "8: 25.0 ms x2") << log;
    EXPECT_EQ(OnlyServerIn(log).clock, clock) << log;
  }
}

TEST(LogForms, JoinsALineThatACollectorSplit) {
  const std::string start = SglangStart(0, "note='" + std::string(20'000, 'x') + "', page_size=7, ");
  const std::string first = start.substr(0, 16 << 10), rest = start.substr(16 << 10);
  for (const std::string& log :
       {"2026-01-05T10:00:00Z stdout P " + first + '\n' + Dressed(rest, WithPrefix("2026-01-05T10:00:00Z stdout F ")),
        DumpJson({{"log", first}}, -1) + '\n' + DumpJson({{"log", rest}}, -1)}) {
    EXPECT_EQ(OnlyServerIn(log).server.settings.Value("page_size"), "7");
  }
}

TEST(LogForms, ALoadLineInAPromptDoesNotCount) {
  const std::string quoted(Trim(SglangLine(-900, DecodeMessage(999, 1, 1, 999))));
  for (const std::string& request :
       {SglangLine(2, "Receive: obj=GenerateReqInput(rid='a', text='Explain this:\\n" + quoted + "')"),
        SglangLine(2, "Received request a: prompt: \"" + quoted + '"'),
        SglangLine(2, "prompt: 'Explain this:\n" + quoted + '\n' + DecodeMessage(999, 1, 1) + "\nThanks'")}) {
    EXPECT_EQ(DigestOfLog(SteadyDecode(0, 0, 2) + request + SteadyDecode(3, 3, 5)), DigestOfLog(SteadyDecode(0, 0, 5)))
        << request;
  }
}

TEST(LogForms, NoCutInventsAnything) {
  std::mt19937 random(3);
  const SimulatedLog whole = SimulateSglang(4, 0.02, 2);
  const std::string log = whole.text + SglangLine(900, "SIGTERM received. Draining", "") + SglangCrash(901);
  const double most_running = TotalOfLog(log).running.max();
  for (int i = 0; i < 60; ++i) {
    const std::size_t start = random() % whole.text.size();
    for (const servers::Evidence& evidence : ServersInLog(log.substr(start, random() % (log.size() - start + 1)))) {
      const rules::Stretch total = evidence.timeline.Total();
      EXPECT_EQ(FaultInEvidence(evidence), "");
      EXPECT_EQ(evidence.crash_count, 0);
      EXPECT_EQ(total.silent, 0);
      EXPECT_LE(total.running.max(), most_running);
      EXPECT_LE(total.output_tokens.value_or(0), 1.02 * whole.output_tokens);
      for (const rules::StepRow& row : evidence.timeline.steps().Rows())
        EXPECT_NEAR(Share(row.high, kSecond), 0.02, 1e-4);
    }
  }
}

TEST(LogForms, DamageNeverBreaksTheEvidence) {
  std::mt19937 random(5);
  for (int i = 0; i < 60; ++i) {
    std::string log = i % 2 == 0 ? SglangStart(0) + SteadyDecode(10, 0, 9) + SglangCrash(20) : VllmLogWithCrash();
    for (int edit = 0; edit < 30; ++edit) log[random() % log.size()] = "0123456789 \n\r:\x1b\xff"[random() % 16];
    for (const servers::Evidence& evidence : ServersInLog(log)) EXPECT_EQ(FaultInEvidence(evidence), "") << log;
  }
}

TEST(LogForms, ALongLogIsReadInPiecesWithoutLoss) {
  const std::string filler = SglangLine(0, std::string(3000, 'x'));
  std::string log;
  for (int i = 0; i < 800; ++i) log += SteadyDecode(i, i, i) + filler;
  EXPECT_EQ(StepsOfLog(log), "8: 25.0 ms x799");
}

TEST(LogForms, OtherFilesAreNotLogs) {
  EXPECT_TRUE(logs::LooksLikeLog(SteadyDecode(0, 0, 0)));
  for (const char* text : {"", "# HELP sglang:num_running_reqs The requests.\nsglang:num_running_reqs 4\n",
                           "SGLang logs a line that begins with Decode batch, every 40 steps.\n", "time,running\n1,4\n",
                           "{\"traceEvents\": [{\"name\": \"/opt/vllm/core.py(10): step\"}]}"}) {
    EXPECT_FALSE(logs::LooksLikeLog(text)) << text;
  }
  EXPECT_FALSE(logs::LooksLikeLog(PythonTraceback("KeyError: 'a'", "django")));
}

TEST(LogTimes, ParsesEachForm) {
  constexpr Nanos kTen = 1'767'607'200 * kSecond;
  const std::map<std::string, Nanos> times = {{"2026-01-05 10:00:00,250", kTen + 250 * kMillisecond},
                                              {"2026-01-05T15:30:00+05:30", kTen},
                                              {"2026-01-05T02:00:00-0800", kTen},
                                              {"01/05/2026-10:00:00", kTen},
                                              {"INFO 01-05 10:00:00", kTen},
                                              {"Jan  5 10:00:00", kTen},
                                              {"1767607200000", kTen},
                                              {"61.02.003.000 I", 3'662'003 * kMillisecond},
                                              {"2026-13-05 10:00:00", 0},
                                              {"[00:01:02<00:00:09]", 0}};
  for (const auto& [text, time] : times)
    EXPECT_EQ(logs::Calendar({.year = 2026}).TimeOf(logs::ParseStamp(text)), time) << text;
}

TEST(LogTimes, GoOnOverTheYearsEndAndWhenTheClockGoesBack) {
  const std::string line = VllmLoad(0, 0, 400, 8, 20);
  const servers::Evidence new_year = OnlyServerIn(Replaced(line, "01-05 10:00:00", "12-31 23:59:55") +
                                                  Replaced(line, "01-05 10:00:00", "01-01 00:00:05"));
  EXPECT_EQ(new_year.clock, servers::Clock::kNoYear);
  EXPECT_DOUBLE_EQ(new_year.timeline.Total().length(), 20);
  EXPECT_FALSE(HasNoteWithCode(new_year, "clock_went_back"));

  const servers::Evidence winter = OnlyServerIn(SteadyDecode(3600, 0, 4) + SteadyDecode(5, 5, 9));
  EXPECT_EQ(FaultInEvidence(winter), "");
  EXPECT_NEAR(winter.timeline.Total().length(), 10, 0.1);
  EXPECT_TRUE(HasNoteWithCode(winter, "clock_went_back"));
}

TEST(KeywordSet, FindsWhatAPlainSearchFinds) {
  std::mt19937 random(6);
  const auto text_of = [&](std::size_t size) {
    std::string text(size, 'a');
    for (char& c : text) c = "ab"[random() % 2];
    return text;
  };
  for (int i = 0; i < 300; ++i) {
    const std::vector<std::string> keywords = {text_of(4 + random() % 8), text_of(4 + random() % 8), text_of(9)};
    const std::string text = text_of(random() % 200);
    const auto hit = logs::KeywordSet(keywords).Find(text);
    EXPECT_EQ(hit ? hit->position : text.npos,
              std::min({text.find(keywords[0]), text.find(keywords[1]), text.find(keywords[2])}));
  }
}

}  // namespace
}  // namespace stepscope::test
