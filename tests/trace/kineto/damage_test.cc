// A damaged file must give the same trace as the intact one, wherever the damage falls.
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "tests/trace/kineto/describe.h"
#include "tests/trace/kineto/document.h"

namespace stepscope::test {
namespace {

// One value, as it appears in the damaged file and in an intact one.
struct Flaw {
  const char* name;
  const char* key;  // A key of the event or of its arguments.
  std::string damaged;
  std::string sound;  // Empty if the event is lost.
  const char* warning = "";
};

const Flaw kFlaws[] = {
    {"QuotesInName", "name", R"("{"mode": "eval", "n": "b"}(7): f")", R"("{\"mode\": \"eval\", \"n\": \"b\"}(7): f")",
     "repaired"},
    {"OneQuoteInName", "name", R"("5" disk")", R"("5\" disk")", "repaired"},
    {"QuoteAndBraceInName", "name", R"("a"}b")", R"("a\"}b")", "repaired"},
    {"NewlineInName", "name", "\"a\nb\"", R"("a\nb")", "repaired"},
    {"WindowsPath", "name", R"("serve\utils\engine.py")", R"("serve\\utils\\engine.py")", "repaired"},
    {"BackslashEndsName", "name", R"("C:\dir\")", R"("C:\\dir\\")", "repaired"},
    {"InvalidUtf8", "name", "\"a\xff\"", R"("a\ufffd")", "repaired"},
    {"EventTextInName", "name", R"("x }, { \"ph\": \"X\" }, {")", R"("x \u007d, \u007b \"ph\": \"X\" \u007d, \u007b")"},
    {"NameEndsInBrace", "name", R"("f(x) }, {")", R"("f(x) \u007d, \u007b")"},
    {"QuotesInArgument", "note", R"("say "hi" twice")", "1", "repaired"},
    {"NewlineInArgument", "note", "\"a\nb\"", "1"},
    {"ArgumentEndsInBrace", "note", R"("{a}")", "1"},
    {"BareWords", "note", "[inf, -inf, NaN]", "1"},
    {"MissingValue", "note", "", "1"},
    {"HugeInteger", "note", "184467440737095516150000", "1"},
    {"TrailingComma", "note", "[1, 2,],", "1"},
    {"NestedObjects", "note", R"({"ph": "X", "name": {"args": {"correlation": 5}}})", "1"},
    {"ListOfObjects", "note", R"([{"name": "a"}, {"name": "b", "ts": 1}, {"ph": "X"}, {"ph": "i", "cat": "kernel"}])",
     "1"},
    {"ZeroStart", "ts", "0", "", "bad_timestamps"},
    {"InfiniteStart", "ts", "inf", "", "bad_timestamps"},
    {"NegativeDuration", "dur", "-1", "", "bad_timestamps"},
    {"CenturiesLong", "dur", "18446744073709551.000", "", "bad_timestamps"},
    {"KeyWithoutQuote", "tid", R"(41, tid": 41)", "", "skipped_events"},
    {"UnclosedList", "note", "[[1, 2", "", "skipped_events"},
    {"DamageBeforeListOfObjects", "note", R"(1 2 3, "list": [{"name": "a"}, {"name": "b"}])", "", "skipped_events"},
    {"ZerosInANumber", "note",
     std::string("12\0\0\0\0"
                 "34",
                 8),
     "", "skipped_events"},
};

std::string With(Node event, std::string_view key, const std::string& token) {
  (key == "note" ? event["args"][key] : event[key]) = Node{std::string(key), token};
  return Write(event);
}

const std::vector<Node>& SampleEvents() {
  static const std::vector<Node> kEvents = Node(SampleTrace())["traceEvents"].children;
  return kEvents;
}

const std::vector<std::string>& SampleTexts() {
  static const std::vector<std::string> kTexts = [] {
    std::vector<std::string> texts;
    for (const Node& event : SampleEvents()) texts.push_back(Write(event));
    return texts;
  }();
  return kTexts;
}

// One event of each category that we read.
std::vector<std::size_t> PickVictims(std::mt19937& random) {
  std::vector<std::size_t> victims;
  for (const char* cat :
       {"\"kernel\"", "\"cuda_runtime\"", "\"cpu_op\"", "\"python_function\"", "\"user_annotation\""}) {
    std::size_t at = random() % SampleEvents().size();
    while (SampleEvents()[at].TokenOf("cat") != cat) at = (at + 1) % SampleEvents().size();
    victims.push_back(at);
  }
  return victims;
}

class Damage : public testing::TestWithParam<Flaw> {};
void PrintTo(const Flaw& flaw, std::ostream* out) { *out << flaw.name; }

TEST_P(Damage, InEventsOfEachCategory) {
  const Flaw& flaw = GetParam();
  std::mt19937 random(flaw.damaged.size());
  std::vector<std::string> damaged = SampleTexts();
  std::vector<std::string> sound = damaged;
  for (const std::size_t victim : PickVictims(random)) {
    damaged[victim] = With(SampleEvents()[victim], flaw.key, flaw.damaged);
    sound[victim] = flaw.sound.empty() ? "" : With(SampleEvents()[victim], flaw.key, flaw.sound);
  }
  std::erase(sound, "");
  const std::string expected = DescribeEvents(ReadOne(Wrapped(sound)));
  const std::string text = Wrapped(damaged);
  std::set<std::string> warnings;
  for (const auto& [chunk, threads] : {std::pair(1 << 20, 1), {9000, 2}, {static_cast<int>(200 + random() % 800), 4}}) {
    kineto::ReadStatistics statistics;
    const model::Trace trace = ReadOne(text, chunk, threads, &statistics);
    EXPECT_EQ(Difference(DescribeEvents(trace), expected), "") << "chunks of " << chunk;
    warnings.insert(WarningsOf(trace));
    // Damage must not push the rest of the file off the fast path.
    if (chunk > 1000) {
      EXPECT_LE(statistics.slow_events, 5 * 8) << "of " << statistics.events;
    }
  }
  ASSERT_EQ(warnings.size(), 1);
  const std::string code = flaw.warning;
  if (code == "repaired") {
    EXPECT_THAT(*warnings.begin(), testing::MatchesRegex("repaired [0-9]+"));
  } else {
    EXPECT_EQ(*warnings.begin(), code.empty() ? "" : code + " 5");
  }
}

TEST_P(Damage, AtEveryChunkBoundary) {
  const Flaw& flaw = GetParam();
  const Node victim = ParseNode(KernelEvent(5));
  std::vector<std::string> events = {KernelEvent(1, std::string(400, 'a')), With(victim, flaw.key, flaw.damaged),
                                     KernelEvent(6), KernelEvent(7)};
  const std::string text = Wrapped(events);
  const std::string whole = Describe({ReadOne(text)});
  EXPECT_EQ(ReadOne(text).gpu.size(), flaw.sound.empty() ? 3 : 4);
  // The first chunk is two reads long, and the first read is 512 bytes, so this moves its end across the whole event.
  for (std::size_t chunk = 1; chunk < text.find(events[3]) - 512; ++chunk) {
    ASSERT_EQ(Difference(Describe({ReadOne(text, chunk)}), whole), "") << "chunks of " << chunk;
  }
}

TEST_P(Damage, InTheFirstOrLastEvent) {
  const Flaw& flaw = GetParam();
  const std::string victim = With(ParseNode(KernelEvent(2)), flaw.key, flaw.damaged);
  for (const std::string& text : {Wrapped({victim, KernelEvent(1)}), Wrapped({KernelEvent(1), victim}),
                                  "{\"traceEvents\": [" + Joined({KernelEvent(1), victim}) + "]}",
                                  '[' + Joined({KernelEvent(1), victim}) + ']'}) {
    const model::Trace trace = ReadOne(text);
    EXPECT_EQ(trace.gpu.size(), flaw.sound.empty() ? 1 : 2) << text;
    EXPECT_EQ(WarningsOf(trace), *flaw.warning == 0 ? "" : flaw.warning + std::string(" 1")) << text;
  }
}

INSTANTIATE_TEST_SUITE_P(Kinds, Damage, testing::ValuesIn(kFlaws), [](const auto& test) { return test.param.name; });

TEST(BrokenEvents, OneCutShortAnywhereCostsOnlyItself) {
  const std::string victim = KernelEvent(2, "gemm", R"("grid": [[1, 2], []], "n": {"a": 1}, )");
  const std::string expected = DescribeEvents(ReadOne(Wrapped({KernelEvent(1), KernelEvent(3), KernelEvent(4)})));
  for (std::size_t size = 1; size < victim.size(); ++size) {
    for (const char* separator : {",\n", ""}) {
      const std::string text =
          Wrapped({KernelEvent(1), victim.substr(0, size) + separator + KernelEvent(3), KernelEvent(4)});
      const model::Trace trace = ReadOne(text);
      ASSERT_EQ(Difference(DescribeEvents(trace), expected), "") << text;
      ASSERT_EQ(WarningsOf(trace), "skipped_events 1") << text;
    }
  }
}

TEST(BrokenEvents, WhatIsNoObjectIsCounted) {
  for (const char* element : {"null", "7", "\"text\"", "[1, [2]]", R"([{"name": "a"}])", "}"}) {
    const model::Trace trace = ReadOne(Wrapped({KernelEvent(1), element, KernelEvent(2)}));
    EXPECT_EQ(trace.gpu.size(), 2) << element;
    EXPECT_EQ(WarningsOf(trace), "skipped_events 1") << element;
  }
}

TEST(BrokenEvents, NothingIsDroppedOrMisreadSilently) {
  const auto warnings = [](std::string_view key, const std::string& token) {
    return WarningsOf(ReadOne(Wrapped({KernelEvent(1), With(ParseNode(KernelEvent(2)), key, token)})));
  };
  EXPECT_EQ(warnings("ph", "\"B\""), "skipped_events 1");
  EXPECT_EQ(warnings("ph", ""), "skipped_events 1");
  EXPECT_EQ(warnings("dur", "null"), "bad_timestamps 1");
  EXPECT_EQ(warnings("args", R"({"correlation": inf})"), "repaired 1");
  EXPECT_EQ(warnings("args", R"({"correlation": null})"), "");
}

TEST(BrokenFiles, AHoleOrGarbageCostsOnlyTheEventsThatItTouches) {
  const std::vector<std::string>& events = SampleTexts();
  const std::string sound = Wrapped(events);
  std::mt19937 random(7);
  for (int round = 0; round < 10; ++round) {
    const std::size_t size = 1 + random() % 9000;
    const std::size_t from = 1000 + random() % (sound.size() - 12000);
    std::string text = sound;
    for (std::size_t at = from; at < from + size; ++at) text[at] = static_cast<char>(round % 2 == 0 ? 0 : random());
    std::vector<std::string> spared;
    std::size_t at = sound.find(events[0]);
    for (const std::string& event : events) {
      if (at + event.size() <= from || at >= from + size) spared.push_back(event);
      at += event.size() + 2;
    }
    const model::Trace trace = ReadOne(text, 500 + random() % 20000, 1 + round % 3);
    EXPECT_EQ(Difference(DescribeEvents(trace), DescribeEvents(ReadOne(Wrapped(spared)))), "") << round;
    EXPECT_EQ(WarningsOf(trace), "skipped_events 1") << round;
  }
}

TEST(BrokenFiles, AHoleMayBeLongerThanAnyEvent) {
  const std::string hole(100'000, '\0');
  const model::ReadOptions options{.chunk_bytes = 3000, .limits = {.event_bytes = 20'000}};
  const auto read = [&](const std::string& text) { return kineto::ReadTraceBytes(text, options).front(); };
  const model::Trace midway = read(Wrapped({KernelEvent(1), KernelEvent(2).substr(0, 40) + hole, KernelEvent(3)}));
  EXPECT_EQ(midway.gpu.size(), 2);
  EXPECT_EQ(WarningsOf(midway), "skipped_events 1");
  EXPECT_EQ(WarningsOf(read("{\"traceEvents\": [" + KernelEvent(1) + hole)), "truncated 1");
}

TEST(BrokenFiles, AShorterRankWrittenOverALongerOneIsReadAlone) {
  const std::string shorter = Wrapped({SampleTexts().begin(), SampleTexts().begin() + 100});
  const std::string longer = Wrapped(SampleTexts());
  for (const std::string& text : {shorter + longer.substr(shorter.size()), shorter + longer}) {
    const model::Trace trace = ReadOne(text, 4000, 2);
    EXPECT_EQ(Difference(DescribeEvents(trace), DescribeEvents(ReadOne(shorter))), "");
    EXPECT_EQ(WarningsOf(trace), "skipped_events 1");
  }
}

TEST(BrokenFiles, RanksThatWroteByTurnsReadAlikeInAnyChunks) {
  const std::string other = Write(SampleTrace(), {"\n", " "});
  std::string text = Wrapped(SampleTexts());
  for (std::size_t at = 8192; at + 8192 < text.size(); at += 16384) text.replace(at, 8192, other, at, 8192);
  const model::Trace whole = ReadOne(text, 1 << 20);
  EXPECT_THAT(WarningsOf(whole), testing::HasSubstr("skipped_events"));
  EXPECT_FALSE(whole.partial);
  for (const std::size_t chunk : {333, 8192}) {
    EXPECT_EQ(Difference(Describe({ReadOne(text, chunk, 3)}), Describe({whole})), "");
  }
}

TEST(BrokenFiles, DamagedMetadataSparesTheEvents) {
  const std::string events = "\"traceEvents\": [" + KernelEvent(1) + ']';
  for (const std::string& text : {R"({"a": {"b" 1}, )" + events + '}', '{' + events + R"(, "a": {"b" 1}})"}) {
    EXPECT_EQ(ReadOne(text).gpu.size(), 1);
    EXPECT_EQ(WarningsOf(ReadOne(text)), "skipped_events 1");
  }
  EXPECT_EQ(WarningsOf(ReadOne('{' + events + R"(, "traceName": "C:\traces\" })")), "");
}

}  // namespace
}  // namespace stepscope::test
