#include "analysis/triage/workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/statistics.h"
#include "base/core/text.h"
#include "trace/runs/step_time.h"

namespace stepscope::triage {
namespace {

using timeline::Stage;

constexpr std::int64_t kMaxTokens = 100'000'000;
// A result whose batch differs by more than this factor is from another load.
constexpr double kSimilarBatchFactor = 1.25;

double Distance(const runs::Unprofiled& load, std::optional<std::int64_t> batch) {
  return load.batch && batch > 0 ? std::abs(std::log(*load.batch / static_cast<double>(*batch))) : 0;
}

double RecordedTime(const TimedStage& stage) { return static_cast<double>(stage.period * stage.summary->steps); }

// Divides `whole` among the stages that `chosen` accepts, in proportion to their recorded time.
template <typename Choose>
void Apportion(const std::vector<TimedStage>& stages, double whole, Choose chosen, std::vector<double>& shares) {
  double sum = 0;
  for (const TimedStage& stage : stages) sum += chosen(stage) ? RecordedTime(stage) : 0;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    if (chosen(stages[i]) && sum > 0) shares[i] = whole * RecordedTime(stages[i]) / sum;
  }
}

}  // namespace

TypicalRequest ParseTypicalRequest(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, ':');
  const auto count = [&](std::size_t i) {
    return parts.size() == 2 ? ParseNumber<std::int64_t>(Trim(parts[i])).value_or(0) : 0;
  };
  if (std::min(count(0), count(1)) < 1 || std::max(count(0), count(1)) > kMaxTokens) {
    throw InputError(fmt::format(
        "--workload {} is not IN:OUT. Give the input and output tokens of a typical request, each from 1 to {}, "
        "such as 2048:256.",
        Printable(text), kMaxTokens));
  }
  return {TypicalRequestSource::kFlag, count(0), count(1)};
}

const runs::Unprofiled& NearestLoad(const std::vector<runs::Unprofiled>& loads, std::optional<std::int64_t> batch) {
  return *std::min_element(loads.rbegin(), loads.rend(),
                           [&](auto& a, auto& b) { return Distance(a, batch) < Distance(b, batch); });
}

UnprofiledStep UnprofiledStepOf(const runs::Unprofiled& load, const steps::StageSummary& stage, Stage decode) {
  std::optional<Nanos> time;
  if (stage.stage == decode && load.decode_step) {
    if (Distance(load, stage.batch) > std::log(kSimilarBatchFactor)) {
      return {.mismatch =
                  fmt::format("it has {:.0f} requests at once and these steps have {}", *load.batch, *stage.batch)};
    }
    if (stage.speculative && load.tokens_per_step == 1)
      return {.mismatch = "they are speculative, and it does not say how many tokens each step yields"};
    time = load.decode_step;
  } else if (stage.stage == Stage::kPrefill && load.prefill && stage.tokens) {
    time = Scaled(*load.prefill, static_cast<double>(*stage.tokens) / load.prefill_tokens);
  }
  if (!time) return {};

  if (!runs::IsBelievableStepTime(*time, stage.period, stage.budget.compute())) {
    return {.mismatch = fmt::format("a step takes {} in the result and {} in the trace", FormatDuration(*time),
                                    FormatDuration(stage.period))};
  }
  return {time};
}

UnprofiledStep LoggedStepOf(const runs::Server& server, const steps::StageSummary& stage) {
  constexpr double kSameBatch = 0.1, kSameContext = 0.25, kSameTime = 1.1;
  if (stage.stage != Stage::kDecode || server.logged_steps.empty()) return {};
  if (!(stage.batch > 0)) return {.mismatch = "the trace does not give their batch size"};
  const auto distance = [&](const runs::LoggedStep& step) { return std::abs(step.batch - *stage.batch); };
  const std::int64_t nearest = distance(std::ranges::min(server.logged_steps, {}, distance));
  const engines::Load& load = stage.representative.load;
  const double context = load.decode_lengths ? Share(load.decode_lengths->k, load.batch.value_or(0)) : 0;
  std::vector<Nanos> times;
  for (const runs::LoggedStep& step : server.logged_steps) {
    const bool has_context = context == 0 || step.context == 0 || std::abs(step.context / context - 1) <= kSameContext;
    if (distance(step) == nearest && Share(nearest, *stage.batch) <= kSameBatch && has_context)
      times.push_back(step.step);
  }
  if (times.empty())
    return {.mismatch = fmt::format("it has no steady steps at batch {}{}", *stage.batch,
                                    context > 0 ? " and their context" : "")};
  const auto [low, high] = std::ranges::minmax(times);
  if (high > Scaled(low, kSameTime)) {
    return {.mismatch = fmt::format("its steps at batch {} take from {} to {}, depending on their context",
                                    *stage.batch, FormatDuration(low), FormatDuration(high))};
  }
  return UnprofiledStepOf({.tokens_per_step = server.logged_tokens_per_step, .decode_step = Median(times)}, stage);
}

std::vector<double> SharesOfWorkload(const std::vector<TimedStage>& stages, const TypicalRequest& typical_request,
                                     const runs::Unprofiled* load) {
  const auto prompts = [](const TimedStage& stage) { return HasPrompts(stage.summary->stage); };
  const auto decodes = [](const TimedStage& stage) { return stage.summary->stage == Stage::kDecode; };
  // A stage whose batch is not known is assumed to have the largest batch of the others.
  double default_batch = 1;
  for (const TimedStage& stage : stages)
    default_batch = std::max(default_batch, static_cast<double>(stage.summary->batch.value_or(0)));
  const auto batch = [&](const TimedStage& stage) {
    return stage.summary->batch > 0 ? static_cast<double>(*stage.summary->batch) : default_batch;
  };
  // Returns how many requests' worth of this stage one step completes.
  const auto requests = [&](const TimedStage& stage) {
    if (decodes(stage))
      return batch(stage) * (load != nullptr ? load->tokens_per_step : 1) /
             std::max(1e-9, static_cast<double>(typical_request.output_tokens - 1));
    return stage.summary->tokens > 0 ? Share(*stage.summary->tokens, typical_request.input_tokens) : batch(stage);
  };
  const auto time_per_request = [&](auto chosen) {
    double time = 0, served = 0;
    for (const TimedStage& stage : stages) {
      if (!chosen(stage)) continue;
      time += RecordedTime(stage);
      served += requests(stage) * static_cast<double>(stage.summary->steps);
    }
    return served > 0 ? time / served : 0;
  };
  const double prefill = time_per_request(prompts), decode = time_per_request(decodes);
  double prefill_share = prefill + decode > 0 ? prefill / (prefill + decode) : 0;
  if (load != nullptr && load->prefill_share && typical_request.source != TypicalRequestSource::kFlag)
    prefill_share = *load->prefill_share;

  // Steps whose stage is not known keep their share of the recording.
  std::vector<double> shares(stages.size());
  Apportion(
      stages, 1, [](const TimedStage&) { return true; }, shares);
  double known = 0;
  for (std::size_t i = 0; i < stages.size(); ++i) known += prompts(stages[i]) || decodes(stages[i]) ? shares[i] : 0;
  Apportion(stages, known * prefill_share, prompts, shares);
  Apportion(stages, known * (1 - prefill_share), decodes, shares);
  return shares;
}

}  // namespace stepscope::triage
