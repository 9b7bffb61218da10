#include "serving/load/bench_formats.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/core/files.h"
#include "base/core/text.h"

namespace stepscope::load {
namespace {

void AddDistribution(std::string_view measure, const std::optional<Distribution>& values, Json& out) {
  constexpr std::pair<const char*, double Distribution::*> kStatistics[] = {
      {"mean", &Distribution::mean}, {"median", &Distribution::median}, {"std", &Distribution::deviation},
      {"p90", &Distribution::p90},   {"p95", &Distribution::p95},       {"p99", &Distribution::p99}};
  for (const auto& [name, statistic] : kStatistics) {
    out[fmt::format("{}_{}_ms", name, measure)] = values ? Json((*values).*statistic) : Json();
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
          {"errors", each([](const Record& r) { return r.error; })}};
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
  const DatasetOptions& dataset = run.dataset;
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
  std::vector<std::string> fields, cells;
  for (const auto& [field, value] : json.items()) {
    if (value.is_structured() || field == "server_info" || field == "interrupted") continue;
    fields.push_back(field);
    cells.push_back(CsvCell(value));
  }
  const std::string header = Join(fields, ",") + '\n';
  std::filesystem::path file = first_choice;
  for (int number = 2;; ++number) {
    const std::string earlier = std::filesystem::exists(file) ? ReadFile(file) : "";
    if (earlier.empty() || (earlier.starts_with(header) && earlier.ends_with('\n'))) {
      AppendToFile(file, (earlier.empty() ? header : "") + Join(cells, ",") + '\n');
      return file;
    }
    file.replace_filename(fmt::format("{}-{}.csv", first_choice.stem().string(), number));
  }
}

void AppendRun(const std::filesystem::path& file, const BenchRun& run) {
  AppendToFile(file, DumpJson(ToJson(run), -1) + '\n');
}

}  // namespace stepscope::load
