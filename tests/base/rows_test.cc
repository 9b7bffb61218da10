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

TEST(Rows, PythonsOdditiesBecomeJson) {
  for (std::size_t chunk = 1; chunk < 60; ++chunk) {
    EXPECT_EQ(RowsOf(R"({"a":NaN,"b":-Infinity,"c":"NaN \ud83d","d":"\ud83d\ude00 \\ud83d"})", chunk),
              ParseJson(R"([{"a":null,"b":null,"c":"NaN \ufffd","d":"😀 \\ud83d"}])"));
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
