#include <gmock/gmock.h>

#include <atomic>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/core/json_writer.h"
#include "base/core/numbers.h"
#include "base/core/parallel.h"
#include "base/core/pattern.h"
#include "base/core/text.h"

namespace stepscope {
namespace {

TEST(Numbers, AreParsedOnlyIfTheyFit) {
  EXPECT_EQ(ParseNumber<int>("-12"), -12);
  EXPECT_EQ(ParseNumber<double>("1e3"), 1000);
  EXPECT_EQ(ParseNumber<int>("ff", 16), 255);
  EXPECT_EQ(LeadingNumber<int>("5 kB"), 5);
  for (const char* text : {"", "5 kB", " 5", "1.5", "99999999999"})
    EXPECT_EQ(ParseNumber<int>(text), std::nullopt) << text;
}

TEST(Numbers, RunsAreFolded) {
  EXPECT_EQ(JoinRuns({0, 1, 2, 3, 6}), "0-3, 6");
  EXPECT_EQ(JoinRuns({1, 2}, " to "), "1 to 2");
}

TEST(Pattern, FindsNamedGroupsAlsoAmongInvalidBytes) {
  const Pattern pattern(R"(^.(rank(?P<rank>\d+))?(-(?P<stage>[a-z]+))?)");
  EXPECT_EQ(pattern.Match("\xffrank12"), (Pattern::Groups{{"rank", "12"}}));
  EXPECT_TRUE(pattern.HasGroup("stage"));
  EXPECT_FALSE(Pattern("gemm").FoundIn("GEMM"));
  EXPECT_TRUE(Pattern("gemm", Pattern::Case::kIgnored).FoundIn("GEMM"));
  EXPECT_FALSE(Pattern("").FoundIn("anything"));
  EXPECT_THROW(Pattern("(").FoundIn("x"), std::logic_error);
}

TEST(Json, InvalidTextIsNullAndDeepValuesAreDropped) {
  EXPECT_TRUE(ParseJson("{").is_null());
  const std::string deep = R"({"kept": 1, "deep": )" + std::string(100'000, '[') + std::string(100'000, ']') + '}';
  const Json json = ParseJson(deep);
  EXPECT_EQ(json["kept"], 1);
  EXPECT_LT(DumpJson(json, -1).size(), 200);
}

TEST(Json, AStringReadsBackAsItWas) {
  const std::string text = "a\"b\\c\n\t\x01\xc3\xa9";
  EXPECT_EQ(ParseJson(JsonString(text)), text);
}

TEST(Json, TheWriterAgreesWithTheLibraryAcrossItsBuffersGrowth) {
  std::mt19937 random(1);
  const std::vector<std::string> pieces = {"a", "plain text", "\"", "\\", "\n", "\x7f", "\xc3\xa9"};
  std::vector<std::string> texts(2000);
  for (std::string& text : texts) {
    for (auto left = random() % 5; left > 0; --left) text += pieces[random() % pieces.size()];
  }
  JsonWriter writer;
  writer.Objects(texts, [&](const std::string& text) { writer.Field(text, text).Field("size", text.size()); });
  const Json expected = JsonArray(texts, [](auto& text) { return Json{{text, text}, {"size", text.size()}}; });
  EXPECT_EQ(writer.Finish(), DumpJson(expected, -1));
}

TEST(Parallel, DoesEachTaskOnceAndRethrowsTheFirstFailure) {
  std::vector<std::atomic<int>> done(100);
  ForEachInParallel(4, done.size(), [&](std::size_t task) { ++done[task]; });
  for (const std::atomic<int>& count : done) EXPECT_EQ(count, 1);
  const auto fail = [](std::size_t task) {
    if (task >= 3) throw std::runtime_error(std::to_string(task));
  };
  EXPECT_THAT([&] { ForEachInParallel(4, 100, fail); }, testing::ThrowsMessage<std::runtime_error>("3"));
}

}  // namespace
}  // namespace stepscope
