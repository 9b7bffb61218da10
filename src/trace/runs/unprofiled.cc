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

// Beyond these a figure is damage.
constexpr double kMostTokensOfRequest = 1e12, kLongestMilliseconds = 1e9;
// Some of a prompt is always computed.
constexpr double kMostCachedShare = 0.99;

std::optional<double> FirstKnown(std::initializer_list<std::optional<double>> figures) {
  const auto* known = std::ranges::find_if(figures, [](const std::optional<double>& figure) { return figure > 0; });
  return known == figures.end() ? std::nullopt : *known;
}

std::optional<Nanos> TimeOf(std::optional<double> milliseconds, double factor = 1) {
  if (!(milliseconds > 0) || *milliseconds * factor > kLongestMilliseconds) return std::nullopt;
  return Scaled(kMillisecond, *milliseconds * factor);
}

// The client timed one batch's prefill and its decode steps by themselves.
void TakeTimesOfBatch(const results::Run& run, Unprofiled& load) {
  load.batch = run.max_concurrency.value_or(1);
  // A profile decodes other requests than it prefills.
  if (!run.max_concurrency) load.least_context = run.decode_context;
  load.prefill = TimeOf(run.prefill_ms);
  load.prefill_tokens *= *load.batch;
  load.decode_step = TimeOf(run.decode_step_ms);
  const double whole_ms = 1000 * run.duration_s.value_or(0);
  if (!run.prefill_ms || whole_ms < *run.prefill_ms) return;
  load.prefill_share = *run.prefill_ms / whole_ms;
  if (!load.decode_step && load.output_tokens > 1)
    load.decode_step = TimeOf(whole_ms - *run.prefill_ms, load.tokens_per_step / (load.output_tokens - 1));
}

void TakeTimesOfRequests(const results::Run& run, Unprofiled& load) {
  load.batch = FirstKnown({run.mean_concurrency, run.max_concurrency, run.peak_requests});
  // The median gap between tokens leaves out the prefills that interrupt a batch. Under speculation, clients differ in
  // what they call a gap.
  const std::optional<double> per_token =
      load.tokens_per_step > 1 ? FirstKnown({run.tpot.median, run.tpot.mean})
                               : FirstKnown({run.itl.median, run.tpot.median, run.itl.mean, run.tpot.mean});
  load.decode_step = TimeOf(per_token, load.tokens_per_step);
  // With more requests at once, the first token also waits for theirs.
  if (run.max_concurrency == 1) load.prefill = TimeOf(FirstKnown({run.ttft.median, run.ttft.mean}));
}

bool HasLengths(const results::Run& run) {
  return run.input_tokens && run.output_tokens &&
         std::max(*run.input_tokens, *run.output_tokens) < kMostTokensOfRequest;
}

Unprofiled UnprofiledOf(const results::Run& run) {
  Unprofiled load{.input_tokens = *run.input_tokens,
                  .output_tokens = *run.output_tokens,
                  .tokens_per_step = run.tokens_per_step.value_or(1),
                  .prefill_tokens = *run.input_tokens * (1 - std::min(run.cached_share.value_or(0), kMostCachedShare)),
                  .least_context = run.input_tokens};
  if (run.prefill_ms || run.decode_step_ms || run.decode_context) {
    TakeTimesOfBatch(run, load);
  } else {
    TakeTimesOfRequests(run, load);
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
            "is of a run that hung or was interrupted, so its times are not those of the load. Run it to its end.");
  leave_out([](const results::Run& run) { return run.failed_wholly(); },
            "is of a run in which all requests failed. Run the load again.");
  leave_out([](const results::Run& run) { return !HasLengths(run); },
            "holds no benchmark result with the lengths of its requests. Pass the whole file that the client saved.");
  std::vector<Unprofiled> loads(runs.size());
  std::ranges::transform(runs, loads.begin(), UnprofiledOf);
  return loads;
}

}  // namespace stepscope::runs
