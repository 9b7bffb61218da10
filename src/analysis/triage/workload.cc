#include "analysis/triage/workload.h"

#include <fmt/core.h>

#include <cmath>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::triage {
namespace {

using timeline::Stage;

constexpr std::int64_t kMostTokens = 100'000'000;
// A load whose batch differs by more than this factor is another load.
constexpr double kLikeBatch = 1.25;
// The profiler never speeds a step up, and never halves the speed of kernels. A client's own delays add a little.
constexpr double kLongestUnprofiled = 1.15, kShortestUnprofiledOfCompute = 0.5;

double Distance(const runs::Unprofiled& load, std::optional<std::int64_t> batch) {
  return load.batch && batch > 0 ? std::abs(std::log(*load.batch / static_cast<double>(*batch))) : 0;
}

double RecordedTime(const TimedStage& stage) { return static_cast<double>(stage.period * stage.summary->steps); }

// Shares out `whole` among the stages that `chosen` picks, by their weights.
template <typename Choose, typename Weigh>
void Apportion(const std::vector<TimedStage>& stages, double whole, Choose chosen, Weigh weight,
               std::vector<double>& shares) {
  double sum = 0;
  for (const TimedStage& stage : stages) sum += chosen(stage) ? weight(stage) : 0;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    if (chosen(stages[i]) && sum > 0) shares[i] = whole * weight(stages[i]) / sum;
  }
}

}  // namespace

Workload ParseWorkload(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, ':');
  const auto count = [&](std::size_t i) {
    return parts.size() == 2 ? ParseNumber<std::int64_t>(Trim(parts[i])).value_or(0) : 0;
  };
  if (std::min(count(0), count(1)) < 1 || std::max(count(0), count(1)) > kMostTokens) {
    throw InputError(
        fmt::format("--workload {} is not IN:OUT. Give the tokens in and out of a typical request, each from 1 to {}, "
                    "such as 2048:256.",
                    Printable(text), kMostTokens));
  }
  return {WorkloadSource::kFlag, count(0), count(1)};
}

const runs::Unprofiled& NearestLoad(const std::vector<runs::Unprofiled>& loads, std::optional<std::int64_t> batch) {
  return *std::min_element(loads.rbegin(), loads.rend(),
                           [&](auto& a, auto& b) { return Distance(a, batch) < Distance(b, batch); });
}

UnprofiledStep UnprofiledStepOf(const runs::Unprofiled& load, const steps::StageSummary& stage) {
  std::optional<Nanos> time;
  if (stage.stage == Stage::kDecode && load.decode_step) {
    if (Distance(load, stage.batch) > std::log(kLikeBatch)) {
      return {.mismatch =
                  fmt::format("it has {:.0f} requests at once and these steps have {}", *load.batch, *stage.batch)};
    }
    if (stage.speculative && load.tokens_per_step == 1)
      return {.mismatch = "they are speculative, and it does not say how many tokens one yields"};
    time = load.decode_step;
  } else if (stage.stage == Stage::kPrefill && load.prefill && stage.tokens) {
    time = Scaled(*load.prefill, static_cast<double>(*stage.tokens) / load.prefill_tokens);
  }
  if (!time) return {};

  if (*time > Scaled(stage.period, kLongestUnprofiled) ||
      *time < Scaled(stage.budget.compute(), kShortestUnprofiledOfCompute)) {
    return {.mismatch = fmt::format("by it a step takes {}, and in the trace {}", FormatDuration(*time),
                                    FormatDuration(stage.period))};
  }
  return {time};
}

std::vector<double> SharesOfWorkload(const std::vector<TimedStage>& stages, const Workload& workload,
                                     const runs::Unprofiled* load) {
  const auto prompts = [](const TimedStage& stage) { return HasPrompts(stage.summary->stage); };
  const auto decodes = [](const TimedStage& stage) { return stage.summary->stage == Stage::kDecode; };
  // Where a stage's batch is not known, it is taken to be the others'.
  double usual_batch = 1;
  for (const TimedStage& stage : stages)
    usual_batch = std::max(usual_batch, static_cast<double>(stage.summary->batch.value_or(0)));
  const auto batch = [&](const TimedStage& stage) {
    return stage.summary->batch > 0 ? static_cast<double>(*stage.summary->batch) : usual_batch;
  };
  // How many requests a step does all of that stage's work for.
  const auto requests = [&](const TimedStage& stage) {
    if (decodes(stage))
      return batch(stage) * (load != nullptr ? load->tokens_per_step : 1) /
             std::max(1e-9, static_cast<double>(workload.output_tokens - 1));
    return stage.summary->tokens > 0 ? Share(*stage.summary->tokens, workload.input_tokens) : batch(stage);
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
  if (load != nullptr && load->prefill_share && workload.source != WorkloadSource::kFlag)
    prefill_share = *load->prefill_share;

  // Steps of no known stage keep the share that they have of the recording.
  std::vector<double> shares(stages.size());
  Apportion(
      stages, 1, [](const TimedStage&) { return true; }, RecordedTime, shares);
  double known = 0;
  for (std::size_t i = 0; i < stages.size(); ++i) known += prompts(stages[i]) || decodes(stages[i]) ? shares[i] : 0;
  Apportion(stages, known * prefill_share, prompts, RecordedTime, shares);
  Apportion(stages, known * (1 - prefill_share), decodes, RecordedTime, shares);
  return shares;
}

}  // namespace stepscope::triage
