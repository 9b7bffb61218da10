#include "diagnosis/logs/python_repr.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "base/core/text.h"

namespace stepscope::logs {
namespace {

TEST(PythonRepr, ReadsEachKindOfValue) {
  const PythonFields parsed = ParsePythonFields(
      R"(Args(a=None, b=True, c=-1, d=1e-05, e='it\'s, (x', f=(1, 2), g={3}, h={'k': {1: "v"}}, i=Path('/m'), )"
      R"(j=<Mode.FULL: (2, 0)>, k=<Kind.A: 'a'>, l=<function f.<locals>.g at 0x7f>, m=Inner(n=[]), o={"p":false}))");
  EXPECT_TRUE(parsed.whole);
  EXPECT_EQ(parsed.fields, Json::parse(R"({"a": null, "b": true, "c": -1, "d": 1e-05, "e": "it's, (x", "f": [1, 2],
      "g": [3], "h": {"k": {"1": "v"}}, "i": "/m", "j": "FULL", "k": "a", "l": "<function f.<locals>.g>",
      "m": {"n": []}, "o": {"p": false}})"));
}

TEST(PythonRepr, ReadsBareFieldsAndDropsOneThatMayBeCut) {
  const Json expected =
      Json::parse(R"json({"dtype": "torch.half", "name": "a b (c)", "rev": "12e45", "x": {"y": 1}})json");
  EXPECT_EQ(ParsePythonFields("dtype=torch.half,  name=a b (c), rev=12e45, x=X(y=1), length=16").fields, expected);
  EXPECT_EQ(ParsePythonFields("dtype=torch.half name='a b (c)' rev=12e45 x=X(y=1)").fields, expected);
}

TEST(PythonRepr, StopsAtDeepNesting) {
  const PythonFields parsed = ParsePythonFields("A(a=1, b=" + std::string(100'000, '['));
  EXPECT_FALSE(parsed.whole);
  EXPECT_EQ(parsed.fields, Json::parse(R"({"a": 1})"));
}

struct Printed {
  Json value;
  std::string text;
};

Printed RandomRepr(std::mt19937& random, int depth) {
  const auto kind = depth == 0 ? 4 + random() % 2 : random() % (depth < 3 ? 7 : 4);
  if (kind == 0) return {nullptr, "None"};
  if (kind == 1) return {false, "False"};
  if (kind == 2) {
    const int number = static_cast<int>(random() % 20'000) - 10'000;
    return {number, std::to_string(number)};
  }
  if (kind == 3) {
    static constexpr std::string_view kLetters = "a=, :'\"\\()[]{}<>";
    std::string text(random() % 8, ' ');
    for (char& c : text) c = kLetters[random() % kLetters.size()];
    return {text, '\'' + Replaced(Replaced(text, "\\", "\\\\"), "'", "\\'") + '\''};
  }
  Printed all{kind == 6 ? Json::array() : Json::object(), kind == 4 ? "Config(" : kind == 5 ? "{" : "["};
  for (auto left = 1 + random() % 4; left > 0; --left) {
    const Printed item = RandomRepr(random, depth + 1);
    const std::string name = "key" + std::to_string(left);
    (kind == 6 ? all.value.emplace_back() : all.value[name]) = item.value;
    all.text += (kind == 4 ? name + '=' : kind == 5 ? '\'' + name + "': " : "") + item.text + (left > 1 ? ", " : "");
  }
  all.text += ")}]"[kind - 4];
  return all;
}

bool IsPartOf(const Json& part, const Json& whole) {
  if (!part.is_object() || !whole.is_object()) return part == whole;
  for (const auto& [key, value] : part.items()) {
    if (!whole.contains(key) || !IsPartOf(value, whole[key])) return false;
  }
  return true;
}

TEST(PythonRepr, ReadsRandomValuesBackAndACutNeverGivesAWrongOne) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto [value, text] = RandomRepr(random, 0);
    const PythonFields parsed = ParsePythonFields(text);
    ASSERT_TRUE(parsed.whole) << text;
    ASSERT_EQ(parsed.fields, value) << text;
    for (int cuts = 0; cuts < 10; ++cuts) {
      const std::string start = text.substr(0, random() % text.size());
      const PythonFields cut = ParsePythonFields(start);
      ASSERT_FALSE(cut.whole) << start;
      ASSERT_TRUE(IsPartOf(cut.fields, value)) << start << " gave " << cut.fields;
    }
  }
}

}  // namespace
}  // namespace stepscope::logs
