#include "serving/bench/run_columns.h"

#include <cmath>
#include <functional>

#include "serving/workload/mix.h"

namespace stepscope::bench {
namespace {

using enum render::CellKind;
using enum render::ColumnFlags;
using requests::Distribution, requests::Summary;

constexpr unsigned kIfKnown = kEverywhere | kUnlessEmpty;

// Returns null if there is no `parent`.
template <typename Parent, typename Field>
Json FieldOf(const std::optional<Parent>& parent, Field field) {
  return parent ? render::CellOf(std::invoke(field, *parent)) : Json();
}

template <auto kLatency, auto kStatistic>
constexpr auto kGetLatency = [](const BenchRun& run) { return FieldOf(run.summary.*kLatency, kStatistic); };

template <auto kWait>
constexpr auto kGetWait =
    [](const BenchRun& run) { return run.pacing ? Json(Milliseconds((*run.pacing).*kWait)) : Json(); };

Json ShareOfInput(const BenchRun& run, std::int64_t tokens) {
  return run.summary.input_tokens > 0 ? Json(Share(tokens, *run.summary.input_tokens)) : Json();
}

// The folder is left out, because it differs between machines that send the same workload.
Json FileNameOf(const workload::DatasetOptions& dataset) {
  return dataset.IsGenerated() ? Json() : Json(std::filesystem::path(dataset.path).filename().string());
}

const char* NoteOn(const BenchRun& run) {
  return run.interrupted ? "cut short" : run.pacing && run.pacing->missed() ? "rate missed" : "";
}

}  // namespace

// Add a new field at the end, because AppendRow() recognises a CSV file by its first columns.
const render::Columns<BenchRun> kRunColumns(
    "bench_runs",
    {
        {"tag", [](auto& r) { return OrNull(r.tag); }},
        {"backend", [](auto& r) { return r.backend; }},
        {"engine", [](auto& r) { return OrNull(r.engine->id); }},
        {"model", [](auto& r) { return OrNull(r.model); }},
        {"dataset_name", [](auto& r) { return r.dataset.Name(); }},
        {"num_prompts", [](auto& r) { return r.dataset.num_prompts; }},
        {"seed", [](auto& r) { return r.dataset.seed; }},
        {"request_rate", "Rate", kRate, [](auto& r) { return r.request_rate; }, kIfKnown, "max_concurrency"},
        {"max_concurrency", "Concurrency", kCount, [](auto& r) { return r.max_concurrency; }, kIfKnown},
        {"beam_width", [](auto& r) { return r.beam_width; }},
        {"sharegpt_output_len", [](auto& r) { return IfPositive(r.dataset.file_output_len); }},
        {"random_input_len", [](auto& r) { return r.dataset.random_input_len; }},
        {"random_output_len", [](auto& r) { return r.dataset.random_output_len; }},
        {"random_range_ratio", [](auto& r) { return r.dataset.random_range_ratio; }},
        {"profiled", [](auto& r) { return r.profiled; }},
        {"duration", [](auto& r) { return Seconds(r.summary.duration); }},
        {"completed", "Done", kCount, [](auto& r) { return r.summary.completed; }},
        {"failed", "Failed", kCount, [](auto& r) { return r.summary.failed; }},
        {"total_input_tokens", [](auto& r) { return r.summary.input_tokens; }},
        {"total_input_text_tokens", [](auto& r) { return r.summary.input_tokens; }},
        {"total_input_vision_tokens", [](auto&) { return 0; }},
        {"total_cached_tokens", [](auto& r) { return r.summary.cached_tokens; }},
        {"total_output_tokens", [](auto& r) { return r.summary.output_tokens; }},
        {"total_output_tokens_retokenized", [](auto&) { return Json(); }},
        {"request_throughput", "Req/s", kRate, [](auto& r) { return r.summary.request_throughput; }, kIfKnown},
        {"input_throughput", "In tok/s", kRate, [](auto& r) { return r.summary.input_throughput; }, kJson | kPage},
        {"output_throughput", "Out tok/s", kRate, [](auto& r) { return r.summary.output_throughput; }, kIfKnown},
        {"total_throughput", [](auto& r) { return r.summary.total_throughput; }},
        {"mean_e2e_latency_ms", kGetLatency<&Summary::latency, &Distribution::mean>},
        {"median_e2e_latency_ms", "End to end", kRate, kGetLatency<&Summary::latency, &Distribution::median>, kIfKnown,
         "max_gap_ms"},
        {"std_e2e_latency_ms", kGetLatency<&Summary::latency, &Distribution::deviation>},
        {"p90_e2e_latency_ms", kGetLatency<&Summary::latency, &Distribution::p90>},
        {"p95_e2e_latency_ms", kGetLatency<&Summary::latency, &Distribution::p95>},
        {"p99_e2e_latency_ms", kGetLatency<&Summary::latency, &Distribution::p99>},
        {"mean_ttft_ms", kGetLatency<&Summary::ttft, &Distribution::mean>},
        {"median_ttft_ms", "TTFT", kRate, kGetLatency<&Summary::ttft, &Distribution::median>, kIfKnown},
        {"std_ttft_ms", kGetLatency<&Summary::ttft, &Distribution::deviation>},
        {"p90_ttft_ms", kGetLatency<&Summary::ttft, &Distribution::p90>},
        {"p95_ttft_ms", kGetLatency<&Summary::ttft, &Distribution::p95>},
        {"p99_ttft_ms", "P99 TTFT", kRate, kGetLatency<&Summary::ttft, &Distribution::p99>, kIfKnown},
        {"mean_tpot_ms", kGetLatency<&Summary::tpot, &Distribution::mean>},
        {"median_tpot_ms", "TPOT", kRate, kGetLatency<&Summary::tpot, &Distribution::median>, kIfKnown},
        {"std_tpot_ms", kGetLatency<&Summary::tpot, &Distribution::deviation>},
        {"p90_tpot_ms", kGetLatency<&Summary::tpot, &Distribution::p90>},
        {"p95_tpot_ms", kGetLatency<&Summary::tpot, &Distribution::p95>},
        {"p99_tpot_ms", "P99 TPOT", kRate, kGetLatency<&Summary::tpot, &Distribution::p99>, kIfKnown},
        {"mean_itl_ms", kGetLatency<&Summary::itl, &Distribution::mean>},
        {"median_itl_ms", kGetLatency<&Summary::itl, &Distribution::median>},
        {"std_itl_ms", kGetLatency<&Summary::itl, &Distribution::deviation>},
        {"p90_itl_ms", kGetLatency<&Summary::itl, &Distribution::p90>},
        {"p95_itl_ms", kGetLatency<&Summary::itl, &Distribution::p95>},
        {"p99_itl_ms", "P99 ITL", kRate, kGetLatency<&Summary::itl, &Distribution::p99>, kIfKnown},
        {"max_itl_ms", kGetLatency<&Summary::itl, &Distribution::max>},
        {"concurrency", [](auto& r) { return r.summary.mean_concurrency; }},
        {"max_output_tokens_per_s", [](auto& r) { return r.summary.peak_output_tokens; }},
        {"max_concurrent_requests", [](auto& r) { return r.summary.peak_requests; }},
        {"accept_length", [](auto& r) { return r.accept_length; }},
        {"interrupted", [](auto& r) { return r.interrupted; }},
        {"server_info", [](auto& r) { return r.server_info; }},
        {"repeat", [](auto& r) { return r.repeat; }},
        {"invocation", [](auto& r) { return r.invocation; }},
        {"token_seed", [](auto& r) { return r.dataset.token_seed; }},
        {"dataset_path", [](auto& r) { return FileNameOf(r.dataset); }},
        {"random_range_two_sided", [](auto& r) { return r.dataset.range_is_two_sided; }},
        {"random_prefix_len", [](auto& r) { return r.dataset.random_prefix_len; }},
        {"turns", [](auto& r) { return r.dataset.turns; }},
        {"self_timed", [](auto& r) { return r.timed; }},
        {"burstiness", [](auto& r) { return std::isinf(r.burstiness) ? Json() : Json(r.burstiness); }},
        {"ramp_up_strategy", [](auto& r) { return FieldOf(r.ramp, &load::Ramp::shape); }},
        {"ramp_up_start_rps", [](auto& r) { return FieldOf(r.ramp, &load::Ramp::from); }},
        {"ramp_up_end_rps", [](auto& r) { return FieldOf(r.ramp, &load::Ramp::to); }},
        {"request_goodput", "Goodput", kRate,
         [](auto& r) { return FieldOf(r.summary.goodput, &requests::Goodput::requests_per_second); }, kIfKnown,
         "request_throughput"},
        {"slo_attainment", "In SLO", kShare,
         [](auto& r) { return FieldOf(r.summary.goodput, &requests::Goodput::attainment); }, kIfKnown,
         "request_goodput"},
        {"max_gap_ms", "Worst gap", kRate, [](auto& r) { return r.summary.longest_gap_ms; }, kIfKnown},
        {"offered_rate", [](auto& r) { return FieldOf(r.pacing, &requests::Pacing::offered_rate); }},
        {"sent_rate", [](auto& r) { return FieldOf(r.pacing, &requests::Pacing::sent_rate); }},
        {"offered_rate_missed", [](auto& r) { return FieldOf(r.pacing, &requests::Pacing::missed); }},
        {"mean_slot_wait_ms", kGetWait<&requests::Pacing::mean_slot_wait>},
        {"max_slot_wait_ms", kGetWait<&requests::Pacing::longest_slot_wait>},
        {"client_lateness_ms", [](auto& r) { return Milliseconds(r.lateness()); }},
        {"client_cpu_share", [](auto& r) { return r.client_cpu_share; }},
        {"cached_share", [](auto& r) { return r.cached_share(); }},
        {"least_cached_share", [](auto& r) { return ShareOfInput(r, r.expected_cache.min); }},
        {"most_cached_share", [](auto& r) { return ShareOfInput(r, r.expected_cache.max); }},
        {"server_queue_ms", [](auto& r) { return r.server.queue_ms; }},
        {"server_prefill_ms", [](auto& r) { return r.server.prefill_ms; }},
        {"server_behind_prefill_ms", [](auto& r) { return r.server.behind_prefill_ms; }},
        {"mix", [](auto& r) { return OrNull(workload::FormatMix(r.dataset.mix)); }},
        {"note", "Note", kWord, [](auto& r) { return NoteOn(r); }, kShown | kUnlessEmpty},
    });

std::vector<LatencyRow> LatencyRows(const Summary& summary) {
  return {{"e2e_latency", "End to end", summary.latency},
          {"ttft", "TTFT", summary.ttft},
          {"tpot", "TPOT", summary.tpot},
          {"itl", "ITL", summary.itl}};
}

const render::Columns<LatencyRow> kLatencyColumns(
    "bench_latencies",
    {
        {"title", "Latency (ms)", kWord, [](auto& r) { return r.title; }},
        {"mean", "Mean", kRate, [](auto& r) { return FieldOf(r.values, &Distribution::mean); }},
        {"median", "Median", kRate, [](auto& r) { return FieldOf(r.values, &Distribution::median); }},
        {"std", "Std", kRate, [](auto& r) { return FieldOf(r.values, &Distribution::deviation); }},
        {"p90", "P90", kRate, [](auto& r) { return FieldOf(r.values, &Distribution::p90); }},
        {"p95", "P95", kRate, [](auto& r) { return FieldOf(r.values, &Distribution::p95); }},
        {"p99", "P99", kRate, [](auto& r) { return FieldOf(r.values, &Distribution::p99); }},
    });

}  // namespace stepscope::bench
