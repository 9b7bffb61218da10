#include "serving/workload/mix.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::workload {
namespace {

constexpr std::size_t kMaxMixParts = 100;
constexpr int kMaxMixLength = 10'000'000;
// Three shares of 0.33 are still taken for the whole.
constexpr double kMaxRoundingOfShares = 0.0101;

InputError BadMix(const std::string& problem) {
  return InputError(fmt::format(
      "--mix: {}. Give SHARE:IN:OUT for each kind of request, such as --mix 0.9:128:64,0.1:4000:64.", problem));
}

// The share is left as it was written, except that a percentage becomes a fraction.
MixPart ParseMixPart(std::string_view text) {
  const std::vector<std::string_view> fields = Split(text, ':');
  if (fields.size() != 3) throw BadMix(fmt::format("\"{}\" does not have three numbers", Printable(text)));
  std::string_view share_text = Trim(fields[0]);
  const bool is_percentage = share_text.ends_with('%');
  if (is_percentage) share_text.remove_suffix(1);
  const double share = ParseNumber<double>(share_text).value_or(0) / (is_percentage ? 100 : 1);
  if (!(share >= 1e-9 && share <= 1e9))
    throw BadMix(fmt::format("the share in {} must be a number from 1e-9 to 1e9", Printable(text)));
  const int input = ParseNumber<int>(Trim(fields[1])).value_or(0);
  const int output = ParseNumber<int>(Trim(fields[2])).value_or(0);
  if (std::min(input, output) < 1 || std::max(input, output) > kMaxMixLength)
    throw BadMix(fmt::format("the lengths in {} must be whole numbers from 1 to {}", Printable(text), kMaxMixLength));
  return {share, input, output};
}

}  // namespace

Mix ParseMix(std::string_view text) {
  if (Trim(text).empty()) throw BadMix("it is empty");
  const std::vector<std::string_view> texts = Split(text, ',');
  if (texts.size() > kMaxMixParts) throw BadMix(fmt::format("it has more than {} parts", kMaxMixParts));
  Mix mix;
  double total = 0;
  bool is_ratio = !Contains(text, "%");
  for (const std::string_view each : texts) {
    const MixPart& part = mix.emplace_back(ParseMixPart(each));
    total += part.share;
    is_ratio &= part.share == std::floor(part.share);
  }
  if (!is_ratio && std::abs(total - 1) > kMaxRoundingOfShares)
    throw BadMix(
        fmt::format("the shares add up to {:g}, but fractions must add up to 1 and percentages to 100%", total));
  for (MixPart& part : mix) part.share /= total;
  return mix;
}

std::string FormatMix(Mix mix) {
  std::ranges::sort(mix, {}, [](const MixPart& part) { return std::tuple(part.input, part.output, part.share); });
  std::vector<std::string> texts;
  texts.reserve(mix.size());
  for (const MixPart& part : mix) texts.push_back(fmt::format("{:g}:{}:{}", part.share, part.input, part.output));
  return Join(texts, ",");
}

std::string DescribeLengths(const DatasetOptions& options) {
  const char* bound = options.HasFixedLengths() ? "" : options.range_is_two_sided ? "about " : "up to ";
  std::vector<std::string> texts;
  for (const MixPart& part : options.Lengths()) {
    texts.push_back(fmt::format("{0}{1}{2}{3} in and {1}{4} out",
                                options.mix.empty() ? "" : fmt::format("{:.4g}% with ", 100 * part.share), bound,
                                part.input, texts.empty() ? " tokens" : "", part.output));
  }
  return Join(texts, ", ");
}

std::vector<int> CountPrompts(const Mix& mix, int prompts) {
  std::vector<int> counts;
  std::vector<double> remainders;
  for (const MixPart& part : mix) {
    counts.push_back(static_cast<int>(part.share * prompts));
    remainders.push_back(part.share * prompts - counts.back());
  }
  for (int left = prompts - std::accumulate(counts.begin(), counts.end(), 0); left > 0; --left) {
    const auto largest = std::ranges::max_element(remainders);
    ++counts[largest - remainders.begin()];
    *largest -= 1;
  }
  return counts;
}

}  // namespace stepscope::workload
