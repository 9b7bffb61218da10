#include "diagnosis/results/reader.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "diagnosis/results/formats.h"
#include "diagnosis/results/metrics.h"
#include "diagnosis/results/server_settings.h"

namespace stepscope::results {
namespace {

constexpr double kMaxConcurrency = 1e9;

std::optional<double> Positive(std::optional<double> number) { return number > 0 ? number : std::nullopt; }

std::optional<std::int64_t> CountOf(const Fields& fields, std::string_view field) {
  const std::optional<double> number = fields.Number(field);
  return number ? std::optional(static_cast<std::int64_t>(*number)) : std::nullopt;
}

std::string TextOf(const Fields& fields, std::string_view field) {
  const Json& value = fields.Value(field);
  return value.is_string() ? value.get<std::string>() : "";
}

void ReadAskedLoad(const Fields& fields, Run& run) {
  if (const auto limit = fields.Number("max_concurrency"); limit >= 1 && limit < kMaxConcurrency)
    run.max_concurrency = static_cast<int>(*limit);
  run.request_rate = Positive(fields.Number("request_rate"));
  for (const std::string name : {"ttft", "tpot", "e2el"}) {
    if (const std::optional<double> limit = fields.Number("slo_" + name + "_ms")) run.slo_limits_ms[name] = *limit;
  }
  run.asked_requests = CountOf(fields, "asked_requests");
  run.seed = CountOf(fields, "seed");
  run.traffic = fields.SettingsAt(fields.format().traffic);
  run.dataset = fields.SettingsAt(fields.format().dataset);
}

// Some clients do not count failures. Those show only in a list of errors, or as too few completed requests.
std::optional<std::int64_t> FailuresOf(const Fields& fields, const Run& run) {
  std::optional<std::int64_t> failed = CountOf(fields, "failed");
  if (!failed && run.asked_requests && run.completed)
    failed = std::max<std::int64_t>(0, *run.asked_requests - *run.completed);
  if (const Json& errors = fields.Value("errors"); errors.is_array()) {
    const auto is_error = [](const Json& error) {
      return error.is_string() ? !error.get_ref<const std::string&>().empty() : !error.is_null();
    };
    // A request can fail with no message, so the list's length also counts.
    const std::int64_t silent = run.completed ? std::ssize(errors) - *run.completed : 0;
    failed =
        std::max<std::int64_t>({failed.value_or(0), std::count_if(errors.begin(), errors.end(), is_error), silent});
  }
  return fields.format().counts_failures ? failed.value_or(0) : failed;
}

void ReadOutcome(const Fields& fields, Run& run) {
  run.interrupted = fields.Value("interrupted") == true || fields.Value("finished") == false;
  run.profiled = fields.Value("profiled") == true;
  run.offered_rate_missed = fields.Value("offered_rate_missed") == true;
  run.duration_s = fields.Number("duration_s");
  run.completed = CountOf(fields, "completed");
  run.failed = FailuresOf(fields, run);
  if (!run.completed && run.failed > 0 && fields.format().counts_failures) run.completed = 0;
  run.peak_requests = CountOf(fields, "peak_requests");
  run.mean_concurrency = Positive(fields.Number("mean_concurrency"));
  run.tokens_per_step = Positive(fields.Number("tokens_per_step"));
}

void ReadTokens(const Fields& fields, Run& run) {
  run.total_input_tokens = fields.Number("total_input_tokens");
  run.total_output_tokens = fields.Number("total_output_tokens");
  const std::optional<std::int64_t> requests = run.completed ? run.completed : run.asked_requests;
  const auto mean = [&](const std::string& field, std::optional<double> total) {
    if (const std::optional<double> stated = Positive(fields.Number(field))) return stated;
    if (total > 0 && requests > 0) return std::optional(*total / static_cast<double>(*requests));
    return total ? std::nullopt : Positive(fields.Number("asked_" + field));
  };
  run.input_tokens = mean("input_tokens", run.total_input_tokens);
  run.output_tokens = mean("output_tokens", run.total_output_tokens);
  run.cached_share = fields.Number("cached_share");
  if (const auto cached = fields.Number("total_cached_tokens");
      !run.cached_share && cached && run.total_input_tokens > 0)
    run.cached_share = *cached / *run.total_input_tokens;
  if (run.cached_share > 1) run.cached_share = 1;
}

void ReadMeasurements(const Fields& fields, Run& run) {
  // Clients write 0 for a latency that they could not measure.
  for (const Metric& metric : AllMetrics()) {
    if (metric.field == nullptr || (run.all_failed() && !metric.higher_is_better())) continue;
    const std::optional<double> value = fields.Number(metric.name);
    run.*metric.field = metric.higher_is_better() ? value : Positive(value);
  }
  if (run.all_failed()) return;
  const auto latency = [&](std::string_view field) {
    const auto of = [&](std::string_view statistic) { return Positive(fields.Number(field, statistic)); };
    return LatencyStatistics{of("mean"), of("median"), of("p90"), of("p95"), of("p99")};
  };
  // A median of 0 means that most requests were not measured, and those zeros distort the other statistics too.
  if (fields.Number("ttft_ms", "median") != 0) run.ttft = latency("ttft_ms");
  run.tpot = latency("tpot_ms");
  run.itl = latency("itl_ms");
  run.e2e = latency("e2e_ms");
  run.longest_gap_ms = fields.Number("longest_gap_ms");
  run.decode_context = Positive(fields.Number("decode_context"));
}

void ReadOrigin(const Fields& fields, Run& run) {
  run.engine = TextOf(fields, "engine");
  run.model = TextOf(fields, "model");
  run.tag = TextOf(fields, "tag");
  run.invocation = TextOf(fields, "invocation");
  run.repeat = CountOf(fields, "repeat").value_or(0);
  run.date = TextOf(fields, "date");
  run.deployment = fields.Deployment();
  run.server = FlattenServerInfo(fields.Value("server_info"));
  std::erase_if(run.server, [](const auto& entry) { return ChangesWithEachLaunch(entry.first); });
  run.server.merge(fields.SettingsAt(fields.format().server));
}

bool IsResult(const Run& run) {
  return (run.input_tokens && run.output_tokens) || (run.completed && (run.failed || run.duration_s)) ||
         run.interrupted ||
         std::ranges::any_of(AllMetrics(), [&](const Metric& metric) { return !!metric.ValueIn(run); });
}

}  // namespace

Run ReadRun(const Json& fields) {
  const Fields found(fields);
  Run run;
  ReadAskedLoad(found, run);
  ReadOutcome(found, run);
  ReadTokens(found, run);
  ReadMeasurements(found, run);
  ReadOrigin(found, run);
  return run;
}

std::vector<Run> ReadRuns(const Json& document) {
  std::vector<Run> runs;
  for (const Json* result : ResultsOf(document)) {
    if (Run run = ReadRun(*result); IsResult(run)) runs.push_back(std::move(run));
  }
  return runs;
}

}  // namespace stepscope::results
