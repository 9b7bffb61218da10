#include "serving/tune/objective.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::tune {
namespace {

using results::LatencyStatistics;
using results::Run;

// Returns every figure of a run that can be the objective, by its name in the results of `bench`.
std::map<std::string, std::optional<double>> FiguresOf(const Run& run) {
  std::map<std::string, std::optional<double>> figures = {{"request_goodput", run.request_goodput},
                                                          {"output_throughput", run.output_throughput},
                                                          {"total_throughput", run.total_throughput},
                                                          {"request_throughput", run.request_throughput}};
  const std::pair<const char*, const LatencyStatistics&> latencies[] = {
      {"ttft", run.ttft}, {"tpot", run.tpot}, {"itl", run.itl}, {"e2e_latency", run.e2e}};
  for (const auto& [name, of] : latencies) {
    for (const auto& [statistic, value] :
         {std::pair("mean", of.mean), {"median", of.median}, {"p90", of.p90}, {"p95", of.p95}, {"p99", of.p99}})
      figures[fmt::format("{}_{}_ms", statistic, name)] = value;
  }
  return figures;
}

}  // namespace

Objective::Objective(const std::string& name, const requests::SummaryOptions& summary_options) {
  const std::string wanted = !name.empty() ? Replaced(Replaced(name, "-", "_"), "e2el", "e2e_latency")
                             : summary_options.limits_ms.empty() ? "throughput"
                                                                 : "goodput";
  const auto figures = FiguresOf({});
  for (const std::string& form :
       {wanted, wanted + "_ms", "median_" + wanted + "_ms", "output_" + wanted, "request_" + wanted}) {
    if (field_.empty() && figures.contains(form)) field_ = form;
  }
  if (field_.empty()) {
    throw InputError(fmt::format(
        "--objective {} is not known. Give goodput, throughput, or a latency such as ttft, p99_tpot or mean_e2el.",
        name));
  }
  std::string limits;
  for (const auto& [latency, limit] : summary_options.limits_ms)
    limits += fmt::format("{}{} {} ms", limits.empty() ? "" : ", ", EnumName(latency), limit);
  if (is_goodput() && limits.empty())
    throw InputError("goodput needs limits. Give them in milliseconds, such as --goodput ttft:500 tpot:50.");
  description_ = is_goodput() ? "goodput within " + limits : Replaced(Replaced(field_, "_ms", ""), "_", " ");
}

std::string Objective::unit() const {
  return is_latency() ? "ms" : field_.starts_with("request") ? "requests/s" : "tokens/s";
}

std::string FormatFigure(double value, const std::string& unit) {
  return fmt::format("{:.{}f} {}", value, value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3, unit);
}

std::optional<double> Objective::ValueOf(const Run& run, std::int64_t gpus) const {
  const std::optional<double> value = FiguresOf(run).at(field_);
  if (!value || (is_latency() && *value <= 0)) return std::nullopt;
  return is_latency() ? *value : *value / static_cast<double>(std::max<std::int64_t>(gpus, 1));
}

}  // namespace stepscope::tune
