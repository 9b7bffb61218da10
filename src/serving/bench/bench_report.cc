#include "serving/bench/bench_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <type_traits>

#include "base/core/text.h"

namespace stepscope::bench {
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
  const workload::DatasetOptions& dataset = run.dataset;
  // Any file of prompts has the name sharegpt unless the user gives another.
  const bool is_unnamed_file = !dataset.name && !dataset.path.empty();
  std::string prompts =
      fmt::format("{}, {}", dataset.num_prompts, is_unnamed_file ? "from a file" : EnumName(dataset.Name()));
  if (dataset.IsRandom()) {
    const char* bound = dataset.HasFixedLengths() ? "" : dataset.range_is_two_sided ? "about " : "up to ";
    prompts +=
        fmt::format(", {0}{1} tokens in and {0}{2} out", bound, dataset.random_input_len, dataset.random_output_len);
    if (dataset.random_prefix_len > 0) prompts += fmt::format(", after a prefix of {}", dataset.random_prefix_len);
  }
  if (dataset.turns > 1) prompts += fmt::format(", {} turns each", dataset.turns);
  return {{{"Engine", run.engine->id.empty() ? "not known" : run.engine->name},
           {"Model", run.model.empty() ? "-" : run.model},
           {"Backend", run.backend},
           {"Prompts", prompts}}};
}

std::string DescribeRate(const BenchRun& run) {
  if (run.ramp) return fmt::format("{} to {}, {}", run.ramp->from, run.ramp->to, EnumName(run.ramp->shape));
  return run.timed ? "the file's own times" : Figure(run.request_rate, "no limit");
}

std::string DescribeLimits(const Measures& measures) {
  std::vector<std::string> limits;
  limits.reserve(measures.limits_ms.size());
  for (const auto& [latency, limit] : measures.limits_ms)
    limits.push_back(fmt::format("{}:{}", EnumName(latency), limit));
  return Join(limits, " ");
}

void AddGoodputFacts(const BenchRun& run, render::Facts& facts) {
  if (!run.summary.goodput) return;
  const Goodput& goodput = *run.summary.goodput;
  std::vector<std::string> each;
  each.reserve(goodput.attainments.size());
  for (const auto& [latency, share] : goodput.attainments)
    each.push_back(fmt::format("{} {}", EnumName(latency), FormatShare(share)));
  facts.rows.insert(facts.rows.end(),
                    {{"SLOs (ms)", DescribeLimits(run.measures)},
                     {"Request goodput (req/s)", Figure<double>(goodput.requests_per_second)},
                     {"SLO attainment", fmt::format("{} ({})", FormatShare(goodput.attainment), Join(each, ", "))}});
}

void AddCheckFacts(const BenchRun& run, render::Facts& facts) {
  const auto add = [&](const char* name, std::optional<double> figure) {
    if (figure) facts.rows.emplace_back(name, Figure(figure));
  };
  if (run.summary.steady) add("Steady output throughput (tok/s)", run.summary.steady->output_throughput());
  add("Longest gap in a reply (ms)", run.summary.longest_gap_ms);
  if (run.pacing && run.max_concurrency) add("Mean wait for a slot (ms)", Milliseconds(run.pacing->mean_slot_wait));
  add("Server's mean queue time (ms)", run.server.queue_ms);
  add("Mean wait behind other prefills (ms)", run.server.behind_prefill_ms);
  add("Server's mean prefill time (ms)", run.server.prefill_ms);
  const std::optional<double> cached = run.cached_share();
  if (cached > 0 || run.expected_cache.most > 0) {
    facts.rows.emplace_back(
        "Cached input tokens",
        fmt::format("{}; the workload shares {}", cached ? FormatShare(*cached) : "not known",
                    FormatShare(Share(run.expected_cache.most, run.summary.input_tokens.value_or(0)))));
  }
}

render::Facts RunFacts(const BenchRun& run) {
  const Summary& summary = run.summary;
  render::Facts facts = LoadFacts(run);
  facts.rows.insert(facts.rows.end(), {{"Request rate (req/s)", DescribeRate(run)},
                                       {"Max request concurrency", Figure(run.max_concurrency, "no limit")},
                                       {"Successful requests", std::to_string(summary.completed)},
                                       {"Failed requests", std::to_string(summary.failed) +
                                                               (run.interrupted ? "; the run was cut short" : "")},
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
  AddGoodputFacts(run, facts);
  AddCheckFacts(run, facts);
  return facts;
}

render::Table LatencyTable(const BenchRun& run) {
  using D = Distribution;
  const Summary& summary = run.summary;
  std::vector<double> more = run.measures.percentiles;
  std::erase_if(more, [](double percent) { return percent == 50 || percent == 90 || percent == 95 || percent == 99; });
  const auto row = [&](const char* title, const std::optional<Distribution>& values) {
    std::vector<std::string> cells = {title};
    for (const auto statistic : {&D::mean, &D::median, &D::deviation, &D::p90, &D::p95, &D::p99})
      cells.push_back(Figure(values, statistic));
    for (const double percent : more) cells.push_back(values ? Figure<double>(values->percentiles.at(percent)) : "-");
    return cells;
  };
  render::Table table{.columns = {{"Latency (ms)"}},
                      .rows = {row("End to end", summary.latency), row("TTFT", summary.ttft), row("TPOT", summary.tpot),
                               row("ITL", summary.itl)}};
  AddNumberColumns({"Mean", "Median", "Std", "P90", "P95", "P99"}, table);
  for (const double percent : more) table.columns.push_back({fmt::format("P{}", percent), render::Column::kNumber});
  return table;
}

render::Table SweepTable(const std::vector<BenchRun>& runs) {
  using D = Distribution;
  render::Table table;
  table.rows.resize(runs.size());
  // A column that no run has is left out.
  const auto add = [&](const char* title, auto cell) {
    if (std::ranges::all_of(runs, [&](const BenchRun& run) { return cell(run) == "-"; })) return;
    table.columns.push_back({title, render::Column::kNumber});
    for (std::size_t i = 0; i < runs.size(); ++i) table.rows[i].push_back(cell(runs[i]));
  };
  add("Concurrency", [](auto& run) { return Figure(run.max_concurrency); });
  add("Rate",
      [](auto& run) { return Figure(run.request_rate) + (run.pacing && run.pacing->missed() ? " missed" : ""); });
  add("Done", [](auto& run) { return std::to_string(run.summary.completed) + (run.interrupted ? " cut short" : ""); });
  add("Failed", [](auto& run) { return std::to_string(run.summary.failed); });
  add("Req/s", [](auto& run) { return Figure(run.summary.request_throughput); });
  add("Goodput",
      [](auto& run) { return run.summary.goodput ? Figure<double>(run.summary.goodput->requests_per_second) : "-"; });
  add("In SLO", [](auto& run) { return run.summary.goodput ? FormatShare(run.summary.goodput->attainment) : "-"; });
  add("Out tok/s", [](auto& run) { return Figure(run.summary.output_throughput); });
  add("TTFT", [](auto& run) { return Figure(run.summary.ttft, &D::median); });
  add("P99 TTFT", [](auto& run) { return Figure(run.summary.ttft, &D::p99); });
  add("TPOT", [](auto& run) { return Figure(run.summary.tpot, &D::median); });
  add("P99 TPOT", [](auto& run) { return Figure(run.summary.tpot, &D::p99); });
  add("P99 ITL", [](auto& run) { return Figure(run.summary.itl, &D::p99); });
  add("Worst gap", [](auto& run) { return Figure(run.summary.longest_gap_ms); });
  add("End to end", [](auto& run) { return Figure(run.summary.latency, &D::median); });
  return table;
}

}  // namespace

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

}  // namespace stepscope::bench
