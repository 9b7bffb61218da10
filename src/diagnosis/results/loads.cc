#include "diagnosis/results/loads.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/core/text.h"

namespace stepscope::results {
namespace {

// Mean lengths or rates that differ by more than these shares belong to different loads.
constexpr double kLengthTolerance = 0.05, kRateTolerance = 0.01;
// At three standard deviations, the means of two samples of N uniform lengths differ by this share over sqrt(N).
constexpr double kSpreadOfDraws = 2.5;

bool AreNear(double a, double b, double share) { return std::abs(a - b) <= share * std::max(a, b); }

// A setting that only one client records does not count as a difference.
bool Agree(const Settings& a, const Settings& b) {
  return std::ranges::all_of(a, [&](const auto& entry) {
    const auto other = b.find(entry.first);
    return other == b.end() || other->second == entry.second;
  });
}

bool HasRandomLengths(const Run& run) {
  const auto setting = [&](const char* key) { return run.dataset.contains(key) ? run.dataset.at(key) : ""; };
  return setting("dataset_name").starts_with("random") &&
         setting("random_range_ratio") != (setting("random_range_two_sided") == "true" ? "0" : "1");
}

bool HaveSamePace(const Run& a, const Run& b) {
  if (a.max_concurrency != b.max_concurrency || !Agree(a.traffic, b.traffic) ||
      !AreNear(a.request_rate.value_or(0), b.request_rate.value_or(0), kRateTolerance))
    return false;
  // With no limit, all requests are sent at once, so their number is the concurrency.
  return a.max_concurrency || a.request_rate || !a.asked_requests || !b.asked_requests ||
         a.asked_requests == b.asked_requests;
}

}  // namespace

const Run& Load::representative() const {
  const auto finished = std::find_if(runs.rbegin(), runs.rend(), Finished);
  return finished == runs.rend() ? runs.back() : *finished;
}

bool Finished(const Run& run) { return !run.interrupted && !run.all_failed(); }

bool HaveSameLoad(const Run& a, const Run& b) {
  if (!HaveSamePace(a, b)) return false;
  if (!Finished(a) || !Finished(b)) return Agree(a.dataset, b.dataset);
  double tolerance = kLengthTolerance;
  if (a.seed != b.seed && HasRandomLengths(a) && a.dataset == b.dataset) {
    const auto draws = static_cast<double>(std::min(a.completed.value_or(1), b.completed.value_or(1)));
    tolerance = std::max(tolerance, kSpreadOfDraws / std::sqrt(draws));
  }
  const auto similar = [&](std::optional<double> x, std::optional<double> y) {
    return !x || !y || AreNear(*x, *y, tolerance);
  };
  return similar(a.input_tokens, b.input_tokens) && similar(a.output_tokens, b.output_tokens);
}

std::vector<Load> GroupByLoad(std::vector<Run> runs) {
  std::vector<Load> loads;
  for (Run& run : runs) {
    const auto same = std::find_if(loads.rbegin(), loads.rend(), [&](const Load& load) {
      return load.representative().deployment == run.deployment && HaveSameLoad(load.representative(), run);
    });
    (same == loads.rend() ? loads.emplace_back() : *same).runs.push_back(std::move(run));
  }
  return loads;
}

std::string DescribeLoad(const Run& run) {
  std::vector<std::string> parts;
  if (run.max_concurrency) parts.push_back(fmt::format("concurrency {}", *run.max_concurrency));
  if (run.request_rate) parts.push_back(fmt::format("rate {:g}", *run.request_rate));
  if (parts.empty()) parts.emplace_back("no limit");
  if (run.input_tokens && run.output_tokens)
    parts.push_back(fmt::format("{:.0f} tokens in and {:.0f} out", *run.input_tokens, *run.output_tokens));
  return Join(parts, ", ") + (run.deployment.empty() ? "" : " (" + run.deployment + ")");
}

std::vector<double> ValuesOf(const std::vector<Run>& runs,
                             const std::function<std::optional<double>(const Run&)>& get) {
  std::vector<double> values;
  for (const Run& run : runs) {
    if (const std::optional<double> value = get(run); value && Finished(run)) values.push_back(*value);
  }
  return values;
}

std::vector<double> ValuesOf(const std::vector<Run>& runs, const Metric& metric) {
  return ValuesOf(runs, [&](const Run& run) { return metric.ValueIn(run); });
}

}  // namespace stepscope::results
