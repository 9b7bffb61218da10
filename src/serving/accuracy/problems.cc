#include "serving/accuracy/problems.h"

#include <fmt/core.h>

#include <cctype>
#include <cmath>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/io/rows.h"

namespace stepscope::accuracy {
namespace {

bool DigitAt(std::string_view text, std::size_t at) {
  return at < text.size() && std::isdigit(static_cast<unsigned char>(text[at])) != 0;
}

// "-5" and "-$5" are negative, but in "10-5" and "COVID-19" the dash is not a sign.
bool EndsInSign(std::string_view before) {
  if (before.ends_with('$')) before.remove_suffix(before.ends_with("\\$") ? 2 : 1);
  const std::size_t length = before.ends_with('-') ? 1 : before.ends_with("\u2212") ? 3 : 0;
  before.remove_suffix(length);
  return length > 0 &&
         (before.empty() || (std::isalnum(static_cast<unsigned char>(before.back())) == 0 && before.back() != ')'));
}

std::vector<double> NumbersIn(std::string_view text) {
  std::vector<double> numbers;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool bare_point =
        text[at] == '.' && DigitAt(text, at + 1) && (at == 0 || Contains(" $-", text.substr(at - 1, 1)));
    if (!DigitAt(text, at) && !bare_point) continue;
    std::string digits = EndsInSign(text.substr(0, at)) ? "-" : "";
    for (bool has_point = false; at < text.size(); ++at) {
      const bool thousands = text[at] == ',' && DigitAt(text, at + 1) && DigitAt(text, at + 2) && DigitAt(text, at + 3);
      if (thousands && !has_point) continue;
      const bool point = text[at] == '.' && !has_point && DigitAt(text, at + 1);
      if (!point && !DigitAt(text, at)) break;
      has_point = has_point || point;
      digits += text[at];
    }
    numbers.push_back(ParseNumber<double>(digits).value_or(HUGE_VAL));
  }
  return numbers;
}

}  // namespace

std::optional<double> ReadAnswer(std::string_view text) {
  if (const std::size_t marker = text.find("####"); marker != text.npos) {
    // A Markdown heading can also start with ####, but an answer's line holds just one number.
    const std::string_view line = text.substr(marker, text.find('\n', marker) - marker);
    const std::size_t first = line.find_first_not_of("# $-");
    if (const auto numbers = NumbersIn(line); numbers.size() == 1 && DigitAt(line, first)) return numbers.front();
  }
  const auto numbers = NumbersIn(text);
  return numbers.empty() ? std::nullopt : std::optional(numbers.back());
}

std::vector<Problem> ReadProblems(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::path file = std::filesystem::is_directory(path, ignored) ? path / "test.jsonl" : path;
  std::vector<Problem> problems;
  io::ReadRows(file, [&](std::string_view json, std::int64_t number) {
    Json row = ParseJson(json);
    if (row.is_null()) throw InputError(io::DescribeBadRow(json, number, file));
    if (row.is_object() && row["answer"].is_number()) row["answer"] = "#### " + row["answer"].dump();
    const bool has_texts = row.is_object() && row["question"].is_string() && row["answer"].is_string();
    const auto answer = has_texts ? ReadAnswer(row["answer"].get<std::string>()) : std::nullopt;
    if (!answer) {
      throw InputError(
          fmt::format(R"(line {} of {} is not a problem. Each line needs a "question", and an "answer" that )"
                      "ends in a number.",
                      number, file.string()));
    }
    problems.push_back({row["question"], row["answer"], *answer});
    return true;
  });
  return problems;
}

}  // namespace stepscope::accuracy
