#include "serving/tune/objective.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::tune {

std::vector<std::string> Objective::Names() {
  std::vector<std::string> names = {"request_goodput", "output_throughput", "total_throughput", "request_throughput"};
  for (const char* latency : {"ttft", "tpot", "itl", "e2e_latency"}) {
    for (const char* statistic : {"mean", "median", "p90", "p95", "p99"})
      names.push_back(fmt::format("{}_{}_ms", statistic, latency));
  }
  return names;
}

Objective::Objective(const std::string& name, const bench::Measures& measures) : measures_(measures) {
  const std::string wanted = !name.empty()                ? Replaced(Replaced(name, "-", "_"), "e2el", "e2e_latency")
                             : measures.limits_ms.empty() ? "throughput"
                                                          : "goodput";
  const std::vector<std::string> names = Names();
  for (const std::string& form :
       {wanted, wanted + "_ms", "median_" + wanted + "_ms", "output_" + wanted, "request_" + wanted}) {
    if (field_.empty() && std::ranges::count(names, form) > 0) field_ = form;
  }
  if (field_.empty()) {
    throw InputError(fmt::format(
        "--objective {} is not known. Give goodput, throughput, or a latency such as ttft, p99_tpot or mean_e2el.",
        name));
  }
  if (is_goodput() && measures.limits_ms.empty())
    throw InputError("goodput needs limits. Give them in milliseconds, such as --goodput ttft:500 tpot:50.");
}

std::string Objective::unit() const {
  return is_latency() ? "ms" : field_.starts_with("request") ? "requests/s" : "tokens/s";
}

std::string Objective::Describe() const {
  if (!is_goodput()) return Replaced(Replaced(field_, "_ms", ""), "_", " ");
  std::vector<std::string> limits;
  limits.reserve(measures_.limits_ms.size());
  for (const auto& [latency, limit] : measures_.limits_ms)
    limits.push_back(fmt::format("{} {} ms", EnumName(latency), limit));
  return "goodput within " + Join(limits, ", ");
}

std::string Objective::Format(double value) const {
  return fmt::format("{:.{}f} {}", value, value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3, unit());
}

std::optional<double> Objective::ValueOf(const Json& run, std::int64_t gpus) const {
  const std::optional<double> value = NumberAt(run, field_.c_str());
  if (!value || (is_latency() && *value <= 0)) return std::nullopt;
  return is_latency() ? *value : *value / static_cast<double>(std::max<std::int64_t>(gpus, 1));
}

}  // namespace stepscope::tune
