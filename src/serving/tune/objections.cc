#include "serving/tune/objections.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/core/text.h"
#include "serving/server/launch_line.h"

namespace stepscope::tune {
namespace {

constexpr double kMostExtraFailures = 0.01;
// Replies that end by themselves differ a little from launch to launch.
constexpr double kLeastShareOfTokens = 0.95;
// A limit that follows from free GPU memory does too.
constexpr double kLeastShareOfContext = 0.995;
// Batching changes rounding, so a few answers flip both ways even with the same flags.
constexpr double kMostLossInErrors = 1.5, kMostLoss = 0.05;

// Each flag with its values, and any other word by itself.
std::set<std::vector<std::string>> PartsOf(const std::vector<std::string>& command) {
  std::vector<std::vector<std::string>> parts;
  for (const std::string& word : command) {
    if (server::LooksLikeFlag(word) || parts.empty() || !server::LooksLikeFlag(parts.back().front()))
      parts.emplace_back();
    parts.back().push_back(word);
  }
  return {parts.begin(), parts.end()};
}

}  // namespace

std::string IgnoredFlags(const Settings& before, const Settings& after) {
  std::vector<std::vector<std::string>> changed;
  std::ranges::set_symmetric_difference(PartsOf(before.command()), PartsOf(after.command()),
                                        std::back_inserter(changed));
  std::set<std::string> same;
  for (const std::vector<std::string>& part : changed) {
    const std::optional<std::string> value = server::LooksLikeFlag(part[0]) ? after.Reported(part[0]) : std::nullopt;
    if (!value || value != before.Reported(part[0])) return "";
    same.insert(fmt::format("{} as {}", server::FlagName(part[0]), *value));
  }
  if (same.empty()) return "";
  return fmt::format("the server reports {}, with the change and without.", Join({same.begin(), same.end()}, " and "));
}

std::string LessWork(const Launch& rival, const Launch& launch) {
  const Measurement &own = *launch.best(), &theirs = *rival.best();
  if (own.failed() / own.requests() > theirs.failed() / theirs.requests() + kMostExtraFailures)
    return fmt::format("{} of {} requests failed.", own.failed(), own.requests());
  if (own.missed_rate() && !theirs.missed_rate()) return "it did not keep up with the offered rate.";
  for (const Measurement& each : launch.runs) {
    const Measurement* like = rival.At(each.point());
    if (like == nullptr || each.failed() + like->failed() > 0) continue;
    for (const auto& [field, way] :
         {std::pair(&results::Run::total_input_tokens, "in"), {&results::Run::total_output_tokens, "out"}}) {
      const double tokens = (each.run.*field).value_or(0), their_tokens = (like->run.*field).value_or(0);
      if (tokens < kLeastShareOfTokens * their_tokens)
        return fmt::format("it did less work: {} tokens {} against {}.", tokens, way, their_tokens);
    }
  }
  return "";
}

std::string ShorterContext(int baseline_context, int context) {
  if (context == 0 || (baseline_context > 0 && context >= kLeastShareOfContext * baseline_context)) return "";
  return fmt::format(
      "it would refuse prompts that the baseline serves: a request may have {} tokens, against {}. To accept a shorter "
      "context, set it on your own line.",
      context, baseline_context > 0 ? std::to_string(baseline_context) : "no stated limit");
}

std::string LostAccuracy(const std::string& baseline_answers, const std::string& answers) {
  const std::size_t questions = std::min(baseline_answers.size(), answers.size());
  int lost = 0, won = 0;
  for (std::size_t i = 0; i < questions; ++i) {
    lost += baseline_answers[i] > answers[i] ? 1 : 0;
    won += baseline_answers[i] < answers[i] ? 1 : 0;
  }
  if (lost - won <= std::min(kMostLossInErrors * std::sqrt(lost + won), kMostLoss * static_cast<double>(questions)))
    return "";
  return fmt::format("of {} questions it lost {} that the baseline got right, and won {}.", questions, lost, won);
}

}  // namespace stepscope::tune
