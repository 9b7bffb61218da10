#include "serving/bench/bench_formats.h"

#include <fmt/format.h>

#include "base/core/files.h"
#include "base/core/text.h"
#include "base/os/clock.h"
#include "diagnosis/findings/findings_json.h"
#include "diagnosis/latency/report.h"
#include "diagnosis/latency/stored.h"
#include "serving/bench/run_columns.h"
#include "serving/bench/slo.h"

namespace stepscope::bench {
namespace {

constexpr const char* kVllmDateFormat = "%Y%m%d-%H%M%S";

Json ByLatencyName(const std::map<requests::Latency, double>& figures) {
  Json json;
  for (const auto& [latency, figure] : figures) json[std::string(EnumName(latency))] = figure;
  return json;
}

Json SteadyJson(const requests::SteadyState& steady, const BenchRun& run) {
  return {{"concurrency_ratio", OrNull(run.summary_options.steady_ratio)},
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

// Each list has one entry for each request. Times are in seconds.
Json RequestLists(const std::vector<Record>& records) {
  const auto each = [&](auto get) { return JsonArray(records, get); };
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
  // A spreadsheet would read these characters as the start of a formula.
  if (!text.empty() && Contains("=+-@\t\r", text.substr(0, 1))) text.insert(0, "'");
  return text.find_first_of(",\"\r\n") == std::string::npos ? text : '"' + Replaced(text, "\"", "\"\"") + '"';
}

}  // namespace

Json ToJson(const BenchRun& run) {
  const requests::Summary& summary = run.summary;
  Json json = kRunColumns.ToJson(run);
  // The remaining fields are present only if they apply.
  if (!run.requests.empty()) json.update(RequestLists(run.requests));
  if (summary.goodput) json["slo_attainment_by_metric"] = ByLatencyName(summary.goodput->attainments);
  if (!run.summary_options.limits_ms.empty()) json["goodput_slos_ms"] = ByLatencyName(run.summary_options.limits_ms);
  if (const std::optional<double> share = run.cached_share(); share && summary.cached_tokens) {
    json["cache_report"] = {{"total_prompt_tokens", summary.input_tokens.value_or(0)},
                            {"total_cached_tokens", *summary.cached_tokens},
                            {"cache_hit_rate_pct", 100 * *share}};
  }
  if (summary.steady) json["steady_state"] = SteadyJson(*summary.steady, run);
  for (const LatencyRow& row : LatencyRows(summary)) {
    if (!row.values) continue;
    for (const auto& [percent, ms] : row.values->percentiles) json[fmt::format("p{}_{}_ms", percent, row.key)] = ms;
  }
  const auto note_json = [](const findings::Note& note) { return Json{{"code", note.code}, {"message", note.text}}; };
  json["requests"] = latency::RequestsJson(run.analysis);
  json["findings"] = JsonArray(run.analysis.findings, findings::FindingJson);
  json["notes"] = JsonArray(run.analysis.notes, note_json);
  json["warnings"] = stepscope::ToJson(run.warnings);
  return json;
}

Json ToJson(const BenchResult& result) {
  Json json = {{"schema", "stepscope.bench/1"}, {"warnings", nullptr}};
  if (result.runs.size() == 1) {
    json.update(ToJson(result.runs[0]));
  } else {
    json["runs"] = JsonArray(result.runs, [](const BenchRun& run) { return ToJson(run); });
    const std::optional<LoadWithinSlo> within = HighestLoadWithinSlo(result);
    json["within_slo"] = within ? ToJson(*within) : Json();
  }
  json["warnings"] = stepscope::ToJson(result.warnings);
  return json;
}

void AppendRun(const std::filesystem::path& file, const BenchRun& run) {
  Json json = ToJson(run);
  json["request_table"] = latency::StoreRequests(run.table, run.described, run.server_info);
  AppendToFile(file, DumpJson(json, -1) + '\n');
}

std::filesystem::path AppendRow(const std::filesystem::path& first_choice, const BenchRun& run) {
  const Json json = ToJson(run);
  std::vector<std::string> fields;
  for (const auto& [field, value] : json.items()) {
    if (!value.is_structured() && field != "server_info" && field != "interrupted") fields.push_back(field);
  }
  const std::string header = Join(fields, ",") + '\n';
  // An existing file keeps its own columns. The later ones vary with the flags and the release that wrote it.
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

std::filesystem::path SavedResultPath(const SavedResult& saved, const BenchRun& run) {
  const std::string name = fmt::format("{}-{}qps{}-{}-{}.json", run.tag.empty() ? run.backend : run.tag,
                                       run.request_rate ? DumpJson(*run.request_rate) : "inf",
                                       run.max_concurrency ? fmt::format("-concurrency{}", *run.max_concurrency) : "",
                                       Split(run.model, '/').back(), os::LocalTime(kVllmDateFormat));
  if (!saved.folder.empty()) MakeFolders(saved.folder);
  return std::filesystem::path(saved.folder) / (saved.name.empty() ? Replaced(name, "/", "_") : saved.name);
}

void SaveAsVllm(const std::filesystem::path& file, const SavedResult& saved, const BenchRun& run, bool append) {
  const Json ours = ToJson(run);
  Json json = {{"date", os::LocalTime(kVllmDateFormat)},
               {"endpoint_type", run.backend},
               {"label", ours["tag"]},
               {"model_id", ours["model"]}};
  json.update(saved.metadata);
  json.update(ours);
  json["total_token_throughput"] = ours["total_throughput"];
  if (!run.request_rate) json["request_rate"] = "inf";
  for (const auto& [key, value] : ours.items()) {
    if (key.ends_with("_e2e_latency_ms")) json[Replaced(key, "e2e_latency", "e2el")] = value;
  }
  const std::string line = DumpJson(json, -1) + '\n';
  std::error_code absent;
  // vLLM's client does not end its last line with a line feed.
  const bool open_line = append && std::filesystem::is_regular_file(file, absent) && !ReadFile(file).ends_with('\n');
  append ? AppendToFile(file, (open_line ? "\n" : "") + line) : WriteFileAtomically(file, line);
}

}  // namespace stepscope::bench
