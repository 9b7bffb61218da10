#include "serving/load/bench_report.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::load {
namespace {

using render::Column;

std::string Figure(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_string()) return value;
  return value.is_number_float() ? fmt::format("{:.2f}", value.get<double>()) : value.dump();
}

std::string LimitOf(const Json& value) { return value.is_null() ? "no limit" : Figure(value); }

render::Facts LoadFacts(const Json& run) {
  const engines::Engine* engine = run["engine"].is_null() ? nullptr : engines::FindEngine(Figure(run["engine"]));
  std::string prompts = fmt::format("{}, {}", Figure(run["num_prompts"]), Figure(run["dataset_name"]));
  if (Figure(run["dataset_name"]).starts_with("random")) {
    const char* bound = run["random_range_ratio"] < 1 ? "up to " : "";
    prompts += fmt::format(", {0}{1} tokens in and {0}{2} out", bound, Figure(run["random_input_len"]),
                           Figure(run["random_output_len"]));
  }
  return {{{"Engine", engine == nullptr ? "not known" : engine->name},
           {"Model", Figure(run["model"])},
           {"Backend", Figure(run["backend"])},
           {"Prompts", prompts},
           {"Request rate (req/s)", LimitOf(run["request_rate"])}}};
}

render::Facts RunFacts(const Json& run) {
  constexpr std::pair<const char*, const char*> kRows[] = {
      {"Successful requests", "completed"},
      {"Failed requests", "failed"},
      {"Benchmark duration (s)", "duration"},
      {"Total input tokens", "total_input_tokens"},
      {"Total generated tokens", "total_output_tokens"},
      {"Request throughput (req/s)", "request_throughput"},
      {"Input token throughput (tok/s)", "input_throughput"},
      {"Output token throughput (tok/s)", "output_throughput"},
      {"Peak output token throughput (tok/s)", "max_output_tokens_per_s"},
      {"Total token throughput (tok/s)", "total_throughput"},
      {"Mean concurrency", "concurrency"},
  };
  render::Facts facts = LoadFacts(run);
  facts.rows.emplace_back("Max request concurrency", LimitOf(run["max_concurrency"]));
  for (const auto& [title, field] : kRows) facts.rows.emplace_back(title, Figure(run[field]));
  if (!run["accept_length"].is_null()) facts.rows.emplace_back("Accept length", Figure(run["accept_length"]));
  return facts;
}

render::Table LatencyTable(const Json& run) {
  constexpr std::pair<const char*, const char*> kMeasures[] = {
      {"End to end", "e2e_latency"}, {"TTFT", "ttft"}, {"TPOT", "tpot"}, {"ITL", "itl"}};
  render::Table table{.columns = {{"Latency (ms)"}}};
  for (const char* title : {"Mean", "Median", "Std", "P90", "P95", "P99"})
    table.columns.push_back({title, Column::kNumber});
  for (const auto& [title, measure] : kMeasures) {
    auto& row = table.rows.emplace_back(1, title);
    for (std::size_t i = 1; i < table.columns.size(); ++i) {
      row.push_back(Figure(run[fmt::format("{}_{}_ms", Lower(table.columns[i].title), measure)]));
    }
  }
  return table;
}

render::Table SweepTable(const std::vector<Json>& runs) {
  constexpr std::pair<const char*, const char*> kColumns[] = {{"Concurrency", "max_concurrency"},
                                                              {"Done", "completed"},
                                                              {"Failed", "failed"},
                                                              {"Req/s", "request_throughput"},
                                                              {"Out tok/s", "output_throughput"},
                                                              {"TTFT", "median_ttft_ms"},
                                                              {"P99 TTFT", "p99_ttft_ms"},
                                                              {"TPOT", "median_tpot_ms"},
                                                              {"P99 ITL", "p99_itl_ms"},
                                                              {"End to end", "median_e2e_latency_ms"}};
  render::Table table;
  table.rows.resize(runs.size());
  for (const auto& [title, field] : kColumns) {
    table.columns.push_back({title, Column::kNumber});
    for (std::size_t i = 0; i < runs.size(); ++i) table.rows[i].push_back(Figure(runs[i][field]));
  }
  return table;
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

Json ToJson(const BenchResult& result) {
  Json json = {{"schema", "stepscope.bench/1"}, {"warnings", stepscope::ToJson(result.warnings)}};
  result.runs.size() == 1 ? json.update(result.runs[0]) : json.update({{"runs", result.runs}});
  return json;
}

render::Document ToDocument(const BenchResult& result) {
  render::Document document = {render::Heading{1, "Serving benchmark"}};
  if (result.runs.size() == 1) {
    document.emplace_back(RunFacts(result.runs[0]));
    document.emplace_back(LatencyTable(result.runs[0]));
  } else if (!result.runs.empty()) {
    document.emplace_back(LoadFacts(result.runs[0]));
    document.emplace_back(SweepTable(result.runs));
    document.emplace_back(render::Paragraph{"Latencies are in milliseconds, and are medians unless marked P99."});
  }
  return document;
}

std::string ToCsv(const std::vector<Json>& runs) {
  std::vector<std::string> fields;
  for (const auto& [field, value] : runs.front().items()) {
    if (!value.is_structured() && field != "server_info") fields.push_back(field);
  }
  std::string csv = Join(fields, ",") + '\n';
  for (const Json& run : runs) {
    std::vector<std::string> cells(fields.size());
    for (std::size_t i = 0; i < fields.size(); ++i) cells[i] = CsvCell(run[fields[i]]);
    csv += Join(cells, ",") + '\n';
  }
  return csv;
}

void AppendRun(const std::filesystem::path& file, const Json& run) {
  const std::string line = DumpJson(run, -1) + '\n';
  std::error_code no_file;
  const auto size_before = std::filesystem::file_size(file, no_file);
  std::FILE* stream = std::fopen(file.c_str(), "ae");
  if (stream != nullptr) {
    std::setbuf(stream, nullptr);  // One write, so that runs which share the file do not mix their lines.
    const bool written = std::fwrite(line.data(), 1, line.size(), stream) == line.size();
    if (std::fclose(stream) == 0 && written) return;
  }
  const std::string cause = std::strerror(errno);
  // Half a line would spoil the next one too.
  if (stream != nullptr && !no_file) std::filesystem::resize_file(file, size_before, no_file);
  throw EnvironmentError(
      fmt::format("cannot write {}: {}. Choose another place with --output-file.", file.string(), cause));
}

}  // namespace stepscope::load
