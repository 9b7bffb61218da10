#include "serving/tune/rejections.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/core/text.h"
#include "serving/server/flags.h"

namespace stepscope::tune {
namespace {

constexpr double kMaxExtraFailures = 0.01;
// Replies that stop at an end-of-sequence token differ a little in length between launches.
constexpr double kMinShareOfTokens = 0.95;
// A context limit that the engine derives from free GPU memory also differs a little.
constexpr double kMinShareOfContext = 0.995;
// Batching changes rounding, so a few answers flip both ways even with the same flags.
constexpr double kMaxLossInErrors = 1.5, kMaxLoss = 0.05;

// Groups each flag with its values. Any other word is a group by itself.
std::set<std::vector<std::string>> GroupArguments(const std::vector<std::string>& command) {
  std::vector<std::vector<std::string>> parts;
  for (const std::string& word : command) {
    if (server::LooksLikeFlag(word) || parts.empty() || !server::LooksLikeFlag(parts.back().front()))
      parts.emplace_back();
    parts.back().push_back(word);
  }
  return {parts.begin(), parts.end()};
}

}  // namespace

std::string DetectIgnoredFlags(const ServerSettings& before, const ServerSettings& after) {
  std::vector<std::vector<std::string>> changed;
  std::ranges::set_symmetric_difference(GroupArguments(before.command()), GroupArguments(after.command()),
                                        std::back_inserter(changed));
  std::set<std::string> same;
  for (const std::vector<std::string>& part : changed) {
    const std::optional<std::string> value =
        server::LooksLikeFlag(part[0]) ? after.ReportedValue(part[0]) : std::nullopt;
    if (!value || value != before.ReportedValue(part[0])) return "";
    same.insert(fmt::format("{} as {}", server::FlagName(part[0]), *value));
  }
  if (same.empty()) return "";
  return fmt::format("the server reports {}, both with and without the change.",
                     Join({same.begin(), same.end()}, " and "));
}

std::string DetectLessWork(const Launch& reference, const Launch& launch) {
  const Measurement &own = *launch.best(), &theirs = *reference.best();
  if (own.failed() / own.requests() > theirs.failed() / theirs.requests() + kMaxExtraFailures)
    return fmt::format("{} of {} requests failed.", own.failed(), own.requests());
  if (own.missed_rate() && !theirs.missed_rate()) return "it did not keep up with the offered rate.";
  for (const Measurement& each : launch.runs) {
    const Measurement* same_load = reference.At(each.point());
    if (same_load == nullptr || each.failed() + same_load->failed() > 0) continue;
    for (const auto& [field, way] :
         {std::pair(&results::Run::total_input_tokens, "in"), {&results::Run::total_output_tokens, "out"}}) {
      const double tokens = (each.run.*field).value_or(0), their_tokens = (same_load->run.*field).value_or(0);
      if (tokens < kMinShareOfTokens * their_tokens)
        return fmt::format("it did less work: {} tokens {} against {}.", tokens, way, their_tokens);
    }
  }
  return "";
}

std::string DetectShorterContext(int baseline_context, int context) {
  if (context == 0 || (baseline_context > 0 && context >= kMinShareOfContext * baseline_context)) return "";
  return fmt::format(
      "it would refuse prompts that the baseline serves: its context is {} tokens, against {}. To accept a shorter "
      "context, set it in your own launch command.",
      context, baseline_context > 0 ? std::to_string(baseline_context) : "no stated limit");
}

std::string DetectLostAccuracy(const std::string& baseline_answers, const std::string& answers) {
  const std::size_t questions = std::min(baseline_answers.size(), answers.size());
  int lost = 0, won = 0;
  for (std::size_t i = 0; i < questions; ++i) {
    lost += baseline_answers[i] > answers[i] ? 1 : 0;
    won += baseline_answers[i] < answers[i] ? 1 : 0;
  }
  if (lost - won <= std::min(kMaxLossInErrors * std::sqrt(lost + won), kMaxLoss * static_cast<double>(questions)))
    return "";
  return fmt::format(
      "of {} questions, it missed {} that the baseline got right and solved {} that the baseline missed.", questions,
      lost, won);
}

}  // namespace stepscope::tune
