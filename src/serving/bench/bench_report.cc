#include "serving/bench/bench_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <type_traits>

#include "base/core/text.h"
#include "diagnosis/results/metrics.h"
#include "serving/bench/findings_report.h"
#include "serving/bench/run_columns.h"
#include "serving/bench/slo.h"
#include "serving/workload/mix.h"

namespace stepscope::bench {
namespace {

template <typename T>
std::string Figure(const std::optional<T>& value, const char* absent = "-") {
  if (!value) return absent;
  return std::is_integral_v<T> ? std::to_string(*value) : fmt::format("{:.2f}", static_cast<double>(*value));
}

std::string DescribeRate(const BenchRun& run) {
  if (run.ramp) return fmt::format("{} to {}, {}", run.ramp->from, run.ramp->to, EnumName(run.ramp->shape));
  return run.timed ? "as timed in the file" : Figure(run.request_rate, "no limit");
}

// Returns the title that a comparison of results also gives to this field.
std::string TitleOf(std::string_view field) { return results::FindMetric(field)->TitleWithUnit(); }

void AddGoodputFacts(const BenchRun& run, render::Facts& facts) {
  const std::optional<requests::Goodput>& goodput = run.summary.goodput;
  if (!goodput) return;
  std::vector<std::string> shares;
  shares.reserve(goodput->attainments.size());
  for (const auto& [latency, share] : goodput->attainments)
    shares.push_back(fmt::format("{} {}", EnumName(latency), FormatShare(share)));
  facts.rows.emplace_back(TitleOf("request_goodput"), Figure<double>(goodput->requests_per_second));
  facts.rows.emplace_back(TitleOf("slo_attainment"),
                          fmt::format("{} ({})", FormatShare(goodput->attainment), Join(shares, ", ")));
}

void AddCheckFacts(const BenchRun& run, render::Facts& facts) {
  const auto add = [&](const char* name, std::optional<double> figure) {
    if (figure) facts.rows.emplace_back(name, Figure(figure));
  };
  add("Accept length", run.accept_length);
  if (run.summary.steady) add("Steady output throughput (tok/s)", run.summary.steady->output_throughput());
  add("Longest gap in a reply (ms)", run.summary.longest_gap_ms);
  if (run.pacing && run.max_concurrency) add("Mean wait for a slot (ms)", Milliseconds(run.pacing->mean_slot_wait));
  add("Server's mean queue time (ms)", run.server.queue_ms);
  add("Mean wait behind other prefills (ms)", run.server.behind_prefill_ms);
  add("Server's mean prefill time (ms)", run.server.prefill_ms);
  const std::optional<double> cached = run.cached_share();
  if (cached > 0 || run.expected_cache.max > 0) {
    facts.rows.emplace_back(
        "Cached input tokens",
        fmt::format("{}; the workload shares {}", cached ? FormatShare(*cached) : "not known",
                    FormatShare(Share(run.expected_cache.max, run.summary.input_tokens.value_or(0)))));
  }
}

render::Facts RunFacts(const BenchRun& run) {
  const requests::Summary& summary = run.summary;
  render::Facts facts = WorkloadFacts(run);
  facts.rows.insert(facts.rows.end(), {{"Request rate (req/s)", DescribeRate(run)},
                                       {"Max request concurrency", Figure(run.max_concurrency, "no limit")},
                                       {"Successful requests", std::to_string(summary.completed)},
                                       {"Failed requests", std::to_string(summary.failed) +
                                                               (run.interrupted ? "; the run was cut short" : "")},
                                       {"Benchmark duration (s)", Figure<double>(Seconds(summary.duration))},
                                       {"Total input tokens", Figure(summary.input_tokens)},
                                       {"Total generated tokens", Figure(summary.output_tokens)},
                                       {TitleOf("request_throughput"), Figure(summary.request_throughput)},
                                       {"Input token throughput (tok/s)", Figure(summary.input_throughput)},
                                       {TitleOf("output_throughput"), Figure(summary.output_throughput)},
                                       {"Peak output token throughput (tok/s)", Figure(summary.peak_output_tokens)},
                                       {TitleOf("total_throughput"), Figure(summary.total_throughput)},
                                       {"Mean concurrency", Figure(summary.mean_concurrency)}});
  AddGoodputFacts(run, facts);
  AddCheckFacts(run, facts);
  return facts;
}

// The table gains a column for each extra percentile that the user asked for.
render::Table LatencyTable(const BenchRun& run) {
  const std::vector<LatencyRow> rows = LatencyRows(run.summary);
  render::Table table = kLatencyColumns.ToTable(rows);
  for (const double percent : run.summary_options.percentiles) {
    const std::string title = fmt::format("P{}", percent);
    if (percent == 50 || std::ranges::count(table.columns, title, &render::Column::title) > 0) continue;
    table.columns.push_back({title, render::Column::kNumber});
    for (std::size_t i = 0; i < rows.size(); ++i)
      table.rows[i].push_back(rows[i].values ? CellText(render::kRate, rows[i].values->percentiles.at(percent)) : "-");
  }
  return table;
}

}  // namespace

render::Facts WorkloadFacts(const BenchRun& run) {
  const workload::DatasetOptions& dataset = run.dataset;
  // Any prompt file is named sharegpt unless the user names it, so that name would mislead here.
  const bool is_unnamed_file = !dataset.name && !dataset.path.empty();
  std::string prompts =
      fmt::format("{}, {}", dataset.num_prompts, is_unnamed_file ? "from a file" : EnumName(dataset.Name()));
  if (dataset.IsRandom()) {
    prompts += ", " + workload::DescribeLengths(dataset);
    if (dataset.random_prefix_len > 0) prompts += fmt::format(", after a prefix of {}", dataset.random_prefix_len);
  }
  if (dataset.turns > 1) prompts += fmt::format(", {} turns each", dataset.turns);
  render::Facts facts{{{"Engine", run.engine->id.empty() ? "not known" : run.engine->name},
                       {"Model", run.model.empty() ? "-" : run.model},
                       {"Backend", run.backend},
                       {"Prompts", prompts}}};
  std::string slos;
  for (const auto& [latency, limit] : run.summary_options.limits_ms)
    slos += fmt::format("{}:{} ", EnumName(latency), limit);
  if (!slos.empty()) facts.rows.emplace_back("SLOs (ms)", Trim(slos));
  return facts;
}

render::Document ToDocument(const BenchResult& result) {
  render::Document document = {render::Heading{1, "Serving benchmark"}};
  if (result.runs.size() == 1) {
    document.emplace_back(RunFacts(result.runs[0]));
    document.emplace_back(LatencyTable(result.runs[0]));
    AppendExplanation(document, result.runs[0]);
  } else if (!result.runs.empty()) {
    document.emplace_back(WorkloadFacts(result.runs[0]));
    document.emplace_back(kRunColumns.ToTable(result.runs));
    document.emplace_back(render::Paragraph{"Latencies are in milliseconds, and are medians unless marked P99."});
    if (const std::optional<LoadWithinSlo> within = HighestLoadWithinSlo(result))
      document.emplace_back(render::Paragraph{Describe(*within)});
    AppendSweepFindings(document, result.runs);
  }
  return document;
}

}  // namespace stepscope::bench
