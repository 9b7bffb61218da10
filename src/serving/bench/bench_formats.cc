#include "serving/bench/bench_formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/core/files.h"
#include "base/core/text.h"
#include "base/core/units.h"

namespace stepscope::bench {
namespace {

void AddDistribution(std::string_view measure, const std::optional<Distribution>& values, Json& out) {
  constexpr std::pair<const char*, double Distribution::*> kStatistics[] = {
      {"mean", &Distribution::mean}, {"median", &Distribution::median}, {"std", &Distribution::deviation},
      {"p90", &Distribution::p90},   {"p95", &Distribution::p95},       {"p99", &Distribution::p99}};
  for (const auto& [name, statistic] : kStatistics) {
    out[fmt::format("{}_{}_ms", name, measure)] = values ? Json((*values).*statistic) : Json();
  }
}

void AddAskedLoad(const BenchRun& run, Json& out) {
  const workload::DatasetOptions& dataset = run.dataset;
  out["repeat"] = run.repeat;
  out["invocation"] = run.invocation;
  out["token_seed"] = OrNull(dataset.token_seed);
  // Without its folder, which differs between machines that send the same load.
  out["dataset_path"] = dataset.IsGenerated() ? Json() : Json(std::filesystem::path(dataset.path).filename().string());
  out["random_range_two_sided"] = dataset.range_is_two_sided;
  out["random_prefix_len"] = dataset.random_prefix_len;
  out["turns"] = dataset.turns;
  out["self_timed"] = run.timed;
  out["burstiness"] = std::isinf(run.burstiness) ? Json() : Json(run.burstiness);
  out["ramp_up_strategy"] = run.ramp ? Json(EnumName(run.ramp->shape)) : Json();
  out["ramp_up_start_rps"] = run.ramp ? Json(run.ramp->from) : Json();
  out["ramp_up_end_rps"] = run.ramp ? Json(run.ramp->to) : Json();
}

void AddGoodput(const BenchRun& run, Json& out) {
  const std::optional<Goodput>& goodput = run.summary.goodput;
  const auto by_name = [](const std::map<Latency, double>& figures) {
    Json json;
    for (const auto& [latency, figure] : figures) json[std::string(EnumName(latency))] = figure;
    return json;
  };
  out["request_goodput"] = goodput ? Json(goodput->requests_per_second) : Json();
  out["slo_attainment"] = goodput ? Json(goodput->attainment) : Json();
  if (goodput) out["slo_attainment_by_metric"] = by_name(goodput->attainments);
  if (!run.measures.limits_ms.empty()) out["goodput_slos_ms"] = by_name(run.measures.limits_ms);
}

void AddChecks(const BenchRun& run, Json& out) {
  const std::optional<Pacing>& pacing = run.pacing;
  const std::int64_t input = run.summary.input_tokens.value_or(0);
  out["max_gap_ms"] = OrNull(run.summary.longest_gap_ms);
  out["offered_rate"] = pacing ? Json(pacing->offered_rate) : Json();
  out["sent_rate"] = pacing ? Json(pacing->sent_rate) : Json();
  out["offered_rate_missed"] = pacing ? Json(pacing->missed()) : Json();
  out["mean_slot_wait_ms"] = pacing ? Json(Milliseconds(pacing->mean_slot_wait)) : Json();
  out["max_slot_wait_ms"] = pacing ? Json(Milliseconds(pacing->longest_slot_wait)) : Json();
  out["client_lateness_ms"] = Milliseconds(run.lateness());
  out["client_cpu_share"] = run.client_cpu_share;
  out["cached_share"] = OrNull(run.cached_share());
  out["least_cached_share"] = input > 0 ? Json(Share(run.expected_cache.least, input)) : Json();
  out["most_cached_share"] = input > 0 ? Json(Share(run.expected_cache.most, input)) : Json();
  out["server_queue_ms"] = OrNull(run.server.queue_ms);
  out["server_prefill_ms"] = OrNull(run.server.prefill_ms);
  out["server_behind_prefill_ms"] = OrNull(run.server.behind_prefill_ms);
  if (const std::optional<double> share = run.cached_share(); share && run.summary.cached_tokens) {
    out["cache_report"] = {{"total_prompt_tokens", input},
                           {"total_cached_tokens", *run.summary.cached_tokens},
                           {"cache_hit_rate_pct", 100 * *share}};
  }
}

Json SteadyJson(const SteadyState& steady, const BenchRun& run) {
  return {{"concurrency_ratio", OrNull(run.measures.steady_ratio)},
          {"window_start", Seconds(steady.start)},
          {"window_end", Seconds(steady.end)},
          {"duration", Seconds(steady.end - steady.start)},
          {"concurrency_threshold", steady.threshold},
          {"completed", steady.completed},
          {"total_output", steady.output_tokens},
          {"output_throughput", steady.output_throughput()},
          {"average_concurrency", steady.mean_concurrency},
          {"peak_concurrency", run.summary.peak_requests}};
}

void AddPercentiles(const Summary& summary, Json& out) {
  for (const auto& [measure, values] : {std::pair("e2e_latency", &summary.latency),
                                        {"ttft", &summary.ttft},
                                        {"tpot", &summary.tpot},
                                        {"itl", &summary.itl}}) {
    if (!*values) continue;
    for (const auto& [percent, value] : (*values)->percentiles) out[fmt::format("p{}_{}_ms", percent, measure)] = value;
  }
}

// One list for each fact, with an entry for each request. Times are seconds.
Json RequestLists(const std::vector<Record>& records) {
  const auto each = [&](auto fact) { return JsonArray(records, fact); };
  return {{"input_lens", each([](const Record& r) { return OrNull(r.input_tokens); })},
          {"output_lens", each([](const Record& r) { return r.ok() ? OrNull(r.output_tokens) : Json(0); })},
          {"start_times", each([](const Record& r) { return Seconds(r.start); })},
          {"latencies", each([](const Record& r) { return r.ok() ? Json(Seconds(r.latency)) : Json(); })},
          {"ttfts", each([](const Record& r) { return r.ok() ? Json(Seconds(r.ttft)) : Json(); })},
          {"itls", each([](const Record& r) { return JsonArray(r.itls, Seconds); })},
          {"generated_texts", each([](const Record& r) { return r.text; })},
          {"errors", each([](const Record& r) { return r.error; })},
          {"queue_times", each([](const Record& r) { return Seconds(r.slot_wait); })}};
}

std::string CsvCell(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  std::string text = value;
  // A spreadsheet would take these for the start of a formula.
  if (!text.empty() && Contains("=+-@\t\r", text.substr(0, 1))) text.insert(0, "'");
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace

Json ToJson(const BenchRun& run) {
  const workload::DatasetOptions& dataset = run.dataset;
  const Summary& summary = run.summary;
  Json json = {{"tag", OrNull(run.tag)},
               {"backend", run.backend},
               {"engine", OrNull(run.engine->id)},
               {"model", OrNull(run.model)},
               {"dataset_name", EnumName(dataset.Name())},
               {"num_prompts", dataset.num_prompts},
               {"seed", dataset.seed},
               {"request_rate", OrNull(run.request_rate)},
               {"max_concurrency", OrNull(run.max_concurrency)},
               {"beam_width", OrNull(run.beam_width)},
               {"sharegpt_output_len", dataset.file_output_len > 0 ? Json(dataset.file_output_len) : Json()},
               {"random_input_len", dataset.random_input_len},
               {"random_output_len", dataset.random_output_len},
               {"random_range_ratio", dataset.random_range_ratio},
               {"profiled", run.profiled},
               {"duration", Seconds(summary.duration)},
               {"completed", summary.completed},
               {"failed", summary.failed},
               {"total_input_tokens", OrNull(summary.input_tokens)},
               {"total_input_text_tokens", OrNull(summary.input_tokens)},
               {"total_input_vision_tokens", 0},
               {"total_cached_tokens", OrNull(summary.cached_tokens)},
               {"total_output_tokens", OrNull(summary.output_tokens)},
               {"total_output_tokens_retokenized", nullptr},
               {"request_throughput", OrNull(summary.request_throughput)},
               {"input_throughput", OrNull(summary.input_throughput)},
               {"output_throughput", OrNull(summary.output_throughput)},
               {"total_throughput", OrNull(summary.total_throughput)}};
  AddDistribution("e2e_latency", summary.latency, json);
  AddDistribution("ttft", summary.ttft, json);
  AddDistribution("tpot", summary.tpot, json);
  AddDistribution("itl", summary.itl, json);
  json["max_itl_ms"] = summary.itl ? Json(summary.itl->max) : Json();
  json["concurrency"] = OrNull(summary.mean_concurrency);
  json["max_output_tokens_per_s"] = OrNull(summary.peak_output_tokens);
  json["max_concurrent_requests"] = summary.peak_requests;
  json["accept_length"] = OrNull(run.accept_length);
  json["interrupted"] = run.interrupted;
  json["server_info"] = run.server_info;
  if (!run.requests.empty()) json.update(RequestLists(run.requests));
  AddAskedLoad(run, json);
  AddGoodput(run, json);
  AddChecks(run, json);
  if (summary.steady) json["steady_state"] = SteadyJson(*summary.steady, run);
  AddPercentiles(summary, json);
  return json;
}

Json ToJson(const BenchResult& result) {
  Json json = {{"schema", "stepscope.bench/1"}, {"warnings", stepscope::ToJson(result.warnings)}};
  if (result.runs.size() == 1) {
    json.update(ToJson(result.runs[0]));
  } else {
    json["runs"] = JsonArray(result.runs, [](const BenchRun& run) { return ToJson(run); });
  }
  return json;
}

std::filesystem::path AppendRow(const std::filesystem::path& first_choice, const BenchRun& run) {
  const Json json = ToJson(run);
  std::vector<std::string> fields;
  for (const auto& [field, value] : json.items()) {
    if (!value.is_structured() && field != "server_info" && field != "interrupted") fields.push_back(field);
  }
  const std::string header = Join(fields, ",") + '\n';
  // A table of an earlier release has fewer columns.
  const std::string_view first_columns = std::string_view(header).substr(0, header.find(",repeat,"));
  std::filesystem::path file = first_choice;
  for (int number = 2;; ++number) {
    const std::string earlier = std::filesystem::exists(file) ? ReadFile(file) : "";
    if (earlier.empty() || (earlier.starts_with(first_columns) && earlier.ends_with('\n'))) {
      const std::string_view columns = earlier.empty() ? header : earlier;
      std::vector<std::string> cells;
      for (const std::string_view field : Split(columns.substr(0, columns.find_first_of("\r\n")), ','))
        cells.push_back(CsvCell(Member(json, std::string(field).c_str())));
      AppendToFile(file, (earlier.empty() ? header : "") + Join(cells, ",") + '\n');
      return file;
    }
    file.replace_filename(fmt::format("{}-{}.csv", first_choice.stem().string(), number));
  }
}

void AppendRun(const std::filesystem::path& file, const BenchRun& run) {
  AppendToFile(file, DumpJson(ToJson(run), -1) + '\n');
}

}  // namespace stepscope::bench
