#include "base/io/rows.h"

#include <gmock/gmock.h>

#include <random>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/text.h"

namespace stepscope::io {
namespace {

Json RowsOf(std::string_view bytes, std::size_t chunk = 1 << 20) {
  SourceState state;
  Json rows = Json::array();
  const auto keep = [&](std::string_view json, std::int64_t) {
    rows.push_back(ParseJson(json));
    return true;
  };
  ReadRows(*Decode(OpenBytes(bytes, state), state), "file", keep, chunk);
  return rows;
}

std::string AwkwardText(std::mt19937& random) {
  constexpr const char* kPieces[] = {"a", "\"", "\\", ",",  ";",   "\n", "{",  "}",
                                     "[", "]",  "é",  "😀", "NaN", " b", "\\u"};
  std::string text = "x";
  for (std::size_t i = random() % 8; i > 0; --i) text += kPieces[random() % std::size(kPieces)];
  return text;
}

TEST(Rows, EveryFormOfATableGivesItsRowsWhereverItIsCut) {
  std::mt19937 random(7);
  for (int round = 0; round < 300; ++round) {
    Json rows = Json::array();
    const std::string separator(1, ",;\t"[round % 3]);
    std::string lines, indented, table = "\xEF\xBB\xBFPrompt" + separator + "note\r\n";
    for (std::size_t i = 1 + random() % 5; i > 0; --i) {
      rows.push_back({{"prompt", AwkwardText(random)}, {"note", AwkwardText(random)}});
      lines += rows.back().dump(-1, ' ', round % 2 == 0) + (round % 4 == 0 ? "\r\n\r\n" : "\n");
      indented += rows.back().dump(2) + '\n';
      const auto cell = [&](const char* key) { return '"' + Replaced(TextAt(rows.back(), key), "\"", "\"\"") + '"'; };
      table += cell("prompt") + separator + cell("note") + "\r\n";
    }
    for (const std::string& form : {lines, indented, table, rows.dump(), rows.dump(2)})
      ASSERT_EQ(RowsOf(form, 1 + random() % 40), rows) << form;
  }
}

TEST(Rows, PythonsNanAndUnpairedSurrogatesAreRepaired) {
  for (std::size_t chunk = 1; chunk < 60; ++chunk) {
    EXPECT_EQ(RowsOf(R"({"a":NaN,"b":-Infinity,"c":"NaN \ud83d","d":"\ud83d\ude00 \\ud83d"})", chunk),
              ParseJson(R"([{"a":null,"b":null,"c":"NaN \ufffd","d":"😀 \\ud83d"}])"));
  }
}

TEST(Rows, AHugeIntegerIsKeptOrNullButNeverAnotherNumber) {
  EXPECT_EQ(RowsOf(R"({"hash":1000000000000000000000000,"text":"\ud83d\ude00 NaN"})")[0]["hash"], 1e24);
  EXPECT_EQ(RowsOf(R"({"hash":1000000000000000000000000,"score":NaN})")[0]["hash"], nullptr);
}

TEST(Rows, AHugeIntegerDoesNotDisturbTheRowsAroundIt) {
  for (std::size_t chunk = 1; chunk < 60; ++chunk) {
    EXPECT_EQ(RowsOf(R"([{"a":1}, {"hashes":[2,-1000000000000000000000000]}, [3]])", chunk),
              ParseJson(R"([{"a":1}, {"hashes":[2,-1e24]}, [3]])"));
  }
}

TEST(Rows, RepairKeepsNonAsciiTextAndDropsNothing) {
  EXPECT_EQ(RowsOf(R"({"a":"é/😀","b":NaN})"), ParseJson(R"([{"a":"é/😀","b":null}])"));
  EXPECT_EQ(RepairPythonJson(R"({"a":NaN} and more)"), R"({"a":NaN} and more)");
}

TEST(Rows, ACommentIsNotPartOfTheRowBeforeIt) {
  for (std::size_t chunk = 1; chunk < 30; ++chunk)
    EXPECT_EQ(RowsOf("{\"a\":1}\n // note\n{\"a\":2}\n", chunk), ParseJson(R"([{"a":1}, null])"));
}

TEST(Rows, Utf16NeedsItsByteOrderMark) {
  // The emoji's two units fall on each side of a block's end at one of these lengths.
  for (std::size_t length = 8180; length < 8200; ++length) {
    const std::u16string text = u"\"" + std::u16string(length, u'é') + u"😀\"";
    std::string little, big;
    for (const char16_t unit : text) {
      little += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
      big += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
    }
    const Json expected = {{{"a", Replaced(std::string(length, 'x'), "x", "é") + "😀"}}};
    EXPECT_EQ(RowsOf(std::string("\xff\xfe"
                                 "a\0\n\0",
                                 6) +
                     little),
              expected);
    EXPECT_EQ(RowsOf(std::string("\xfe\xff\0a\0\n", 6) + big), expected);
    EXPECT_THAT([&] { RowsOf(little); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("byte-order mark")));
  }
}

TEST(Rows, AnyBytesAreReadOrRefusedAlikeInAnyChunks) {
  std::mt19937 random(11);
  const auto read = [](const std::string& bytes, std::size_t chunk) {
    try {
      return DumpJson(RowsOf(bytes, chunk), -1);
    } catch (const InputError& error) {
      return std::string(error.what());
    }
  };
  for (int round = 0; round < 3000; ++round) {
    const std::string bytes =
        std::array{"{\"a\":", "[", "a,b\n"}[round % 3] + AwkwardText(random) + AwkwardText(random);
    ASSERT_EQ(read(bytes, 1 + random() % 7), read(bytes, 4096)) << bytes;
  }
}

}  // namespace
}  // namespace stepscope::io
