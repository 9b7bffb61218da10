#include "serving/load/bench_report.h"

#include <fmt/core.h>

#include <type_traits>

namespace stepscope::load {
namespace {

template <typename T>
std::string Figure(const std::optional<T>& value, const char* absent = "-") {
  if (!value) return absent;
  return std::is_integral_v<T> ? std::to_string(*value) : fmt::format("{:.2f}", static_cast<double>(*value));
}

std::string Figure(const std::optional<Distribution>& values, double Distribution::*statistic) {
  return Figure(values ? std::optional((*values).*statistic) : std::nullopt);
}

void AddNumberColumns(std::initializer_list<const char*> titles, render::Table& table) {
  for (const char* title : titles) table.columns.push_back({title, render::Column::kNumber});
}

render::Facts LoadFacts(const BenchRun& run) {
  const DatasetOptions& dataset = run.dataset;
  std::string prompts = fmt::format("{}, {}", dataset.num_prompts, EnumName(dataset.Name()));
  if (dataset.IsRandom()) {
    prompts += fmt::format(", {0}{1} tokens in and {0}{2} out", dataset.random_range_ratio < 1 ? "up to " : "",
                           dataset.random_input_len, dataset.random_output_len);
  }
  return {{{"Engine", run.engine->id.empty() ? "not known" : run.engine->name},
           {"Model", run.model.empty() ? "-" : run.model},
           {"Backend", run.backend},
           {"Prompts", prompts},
           {"Request rate (req/s)", Figure(run.request_rate, "no limit")}}};
}

render::Facts RunFacts(const BenchRun& run) {
  const Summary& summary = run.summary;
  render::Facts facts = LoadFacts(run);
  facts.rows.insert(facts.rows.end(), {{"Max request concurrency", Figure(run.max_concurrency, "no limit")},
                                       {"Successful requests", std::to_string(summary.completed)},
                                       {"Failed requests", std::to_string(summary.failed)},
                                       {"Benchmark duration (s)", Figure<double>(Seconds(summary.duration))},
                                       {"Total input tokens", Figure(summary.input_tokens)},
                                       {"Total generated tokens", Figure(summary.output_tokens)},
                                       {"Request throughput (req/s)", Figure(summary.request_throughput)},
                                       {"Input token throughput (tok/s)", Figure(summary.input_throughput)},
                                       {"Output token throughput (tok/s)", Figure(summary.output_throughput)},
                                       {"Peak output token throughput (tok/s)", Figure(summary.peak_output_tokens)},
                                       {"Total token throughput (tok/s)", Figure(summary.total_throughput)},
                                       {"Mean concurrency", Figure(summary.mean_concurrency)}});
  if (run.accept_length) facts.rows.emplace_back("Accept length", Figure(run.accept_length));
  return facts;
}

render::Table LatencyTable(const Summary& summary) {
  using D = Distribution;
  const auto row = [](const char* title, const std::optional<Distribution>& values) -> std::vector<std::string> {
    return {title,
            Figure(values, &D::mean),
            Figure(values, &D::median),
            Figure(values, &D::deviation),
            Figure(values, &D::p90),
            Figure(values, &D::p95),
            Figure(values, &D::p99)};
  };
  render::Table table{.columns = {{"Latency (ms)"}},
                      .rows = {row("End to end", summary.latency), row("TTFT", summary.ttft), row("TPOT", summary.tpot),
                               row("ITL", summary.itl)}};
  AddNumberColumns({"Mean", "Median", "Std", "P90", "P95", "P99"}, table);
  return table;
}

render::Table SweepTable(const std::vector<BenchRun>& runs) {
  using D = Distribution;
  render::Table table;
  AddNumberColumns(
      {"Concurrency", "Done", "Failed", "Req/s", "Out tok/s", "TTFT", "P99 TTFT", "TPOT", "P99 ITL", "End to end"},
      table);
  table.rows.reserve(runs.size());
  for (const BenchRun& run : runs) {
    const Summary& summary = run.summary;
    table.rows.push_back({Figure(run.max_concurrency), std::to_string(summary.completed),
                          std::to_string(summary.failed), Figure(summary.request_throughput),
                          Figure(summary.output_throughput), Figure(summary.ttft, &D::median),
                          Figure(summary.ttft, &D::p99), Figure(summary.tpot, &D::median), Figure(summary.itl, &D::p99),
                          Figure(summary.latency, &D::median)});
  }
  return table;
}

}  // namespace

render::Document ToDocument(const BenchResult& result) {
  render::Document document = {render::Heading{1, "Serving benchmark"}};
  if (result.runs.size() == 1) {
    document.emplace_back(RunFacts(result.runs[0]));
    document.emplace_back(LatencyTable(result.runs[0].summary));
  } else if (!result.runs.empty()) {
    document.emplace_back(LoadFacts(result.runs[0]));
    document.emplace_back(SweepTable(result.runs));
    document.emplace_back(render::Paragraph{"Latencies are in milliseconds, and are medians unless marked P99."});
  }
  return document;
}

}  // namespace stepscope::load
