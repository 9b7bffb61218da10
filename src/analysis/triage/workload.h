#pragma once

#include <optional>
#include <vector>

#include "analysis/steps/steps.h"
#include "trace/runs/run.h"
#include "trace/runs/unprofiled.h"

// Works out how much each stage matters to the user, and how long its steps take without the profiler.
namespace stepscope::triage {

enum class TypicalRequestSource : std::uint8_t { kDefault, kFlag, kBenchmark, kProfile };

constexpr auto NamesOf(TypicalRequestSource) {
  using enum TypicalRequestSource;
  return std::to_array<Named<TypicalRequestSource>>(
      {{kDefault, "default"}, {kFlag, "flag"}, {kBenchmark, "benchmark"}, {kProfile, "profile"}});
}

// The lengths of a typical request.
struct TypicalRequest {
  TypicalRequestSource source = TypicalRequestSource::kDefault;
  std::int64_t input_tokens = 1024, output_tokens = 1024;
};

// Parses text such as "2048:512". Throws InputError.
TypicalRequest ParseTypicalRequest(std::string_view text);

// Returns the load whose batch is nearest to `batch`, and the latest one if there is a tie.
const runs::Unprofiled& NearestLoad(const std::vector<runs::Unprofiled>& loads, std::optional<std::int64_t> batch);

// Holds a step's time without the profiler, or the reason why the unprofiled result does not match these steps. Both
// are empty if the result has no time for this stage.
struct UnprofiledStep {
  std::optional<Nanos> time;
  std::string mismatch;
};
// The result's decode step describes the steps of the stage `decode`.
UnprofiledStep UnprofiledStepOf(const runs::Unprofiled& load, const steps::StageSummary& stage,
                                timeline::Stage decode = timeline::Stage::kDecode);

// Does the same with the server's log, for a decode stage. The log's steps must be at nearly the same batch size. If
// the trace gives its context, they must be near that too, and otherwise the context must make little difference to
// them.
UnprofiledStep LoggedStepOf(const runs::Server& server, const steps::StageSummary& stage);

struct TimedStage {
  steps::StageSummary* summary = nullptr;
  Nanos period = 0;  // Without the profiler's overhead, as far as that is known.
  std::size_t trace = 0;
};

// Returns each stage's share of the time that serving typical requests takes. A capture seldom has prefill and decode
// in the proportion of real traffic, so each is weighted by the time that one request spends in it. The shares add up
// to at most 1. `load` may be null.
std::vector<double> SharesOfWorkload(const std::vector<TimedStage>& stages, const TypicalRequest& typical_request,
                                     const runs::Unprofiled* load);

}  // namespace stepscope::triage
