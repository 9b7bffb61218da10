#include "trace/runs/unprofiled.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <string>

#include "base/core/error.h"
#include "diagnosis/results/files.h"
#include "diagnosis/results/repeats.h"

namespace stepscope::runs {
namespace {

// Larger figures than these can only come from a damaged file.
constexpr double kMaxRequestTokens = 1e12, kMaxMilliseconds = 1e9;
// Some part of a prompt is always computed.
constexpr double kMaxCachedShare = 0.99;

std::optional<double> FirstKnown(std::initializer_list<std::optional<double>> figures) {
  const auto* known = std::ranges::find_if(figures, [](const std::optional<double>& figure) { return figure > 0; });
  return known == figures.end() ? std::nullopt : *known;
}

std::optional<Nanos> ToNanos(std::optional<double> milliseconds, double factor = 1) {
  if (!(milliseconds > 0) || *milliseconds * factor > kMaxMilliseconds) return std::nullopt;
  return Scaled(kMillisecond, *milliseconds * factor);
}

// This is for clients that time one batch's prefill and its decode steps separately.
void SetBatchTimes(const results::Run& run, Unprofiled& load) {
  load.batch = run.max_concurrency.value_or(1);
  // `profile` uses different requests for decode and for prefill, so it records the decode context separately.
  if (!run.max_concurrency) load.min_context = run.decode_context;
  load.prefill = ToNanos(run.prefill_ms);
  load.prefill_tokens *= *load.batch;
  load.decode_step = ToNanos(run.decode_step_ms);
  const double whole_ms = 1000 * run.duration_s.value_or(0);
  if (!run.prefill_ms || whole_ms < *run.prefill_ms) return;
  load.prefill_share = *run.prefill_ms / whole_ms;
  if (!load.decode_step && load.output_tokens > 1)
    load.decode_step = ToNanos(whole_ms - *run.prefill_ms, load.tokens_per_step / (load.output_tokens - 1));
}

void SetServingTimes(const results::Run& run, Unprofiled& load) {
  load.batch = FirstKnown({run.mean_concurrency, run.max_concurrency, run.peak_requests});
  // The median gap between tokens leaves out the prefills that interrupt a batch. With speculative decoding, clients
  // differ in what they count as a gap, so the time per output token is used.
  const std::optional<double> per_token =
      load.tokens_per_step > 1 ? FirstKnown({run.tpot.median, run.tpot.mean})
                               : FirstKnown({run.itl.median, run.tpot.median, run.itl.mean, run.tpot.mean});
  load.decode_step = ToNanos(per_token, load.tokens_per_step);
  // With several requests at once, the time to the first token includes other requests' prefill.
  if (run.max_concurrency == 1) load.prefill = ToNanos(FirstKnown({run.ttft.median, run.ttft.mean}));
}

bool HasLengths(const results::Run& run) {
  return run.input_tokens && run.output_tokens && std::max(*run.input_tokens, *run.output_tokens) < kMaxRequestTokens;
}

Unprofiled ToUnprofiled(const results::Run& run) {
  Unprofiled load{.input_tokens = *run.input_tokens,
                  .output_tokens = *run.output_tokens,
                  .tokens_per_step = run.tokens_per_step.value_or(1),
                  .prefill_tokens = *run.input_tokens * (1 - std::min(run.cached_share.value_or(0), kMaxCachedShare)),
                  .min_context = run.input_tokens};
  if (run.prefill_ms || run.decode_step_ms || run.decode_context) {
    SetBatchTimes(run, load);
  } else {
    SetServingTimes(run, load);
  }
  return load;
}

}  // namespace

std::vector<Unprofiled> ReadUnprofiled(const std::filesystem::path& path) {
  std::vector<results::Run> runs = results::ReadResults(path);
  const auto leave_out = [&](auto unusable, const char* problem) {
    std::erase_if(runs, unusable);
    if (runs.empty()) throw InputError(fmt::format("{} {}", path.string(), problem));
  };
  leave_out([](const results::Run& run) { return run.profiled; },
            "was measured under the profiler. Run the same load without it.");
  std::vector<std::string> notes;
  results::DropOutdatedRuns(runs, path, notes);
  leave_out([](const results::Run& run) { return run.interrupted; },
            "is from a run that hung or was interrupted, so its times are not reliable. Run the load to its end.");
  leave_out([](const results::Run& run) { return run.all_failed(); },
            "is from a run in which all requests failed. Run the load again.");
  leave_out([](const results::Run& run) { return !HasLengths(run); },
            "holds no benchmark result with the lengths of its requests. Pass the whole file that the client saved.");
  std::vector<Unprofiled> loads(runs.size());
  std::ranges::transform(runs, loads.begin(), ToUnprofiled);
  return loads;
}

}  // namespace stepscope::runs
