#include "diagnosis/rules/step_table.h"

#include <algorithm>

namespace stepscope::rules {
namespace {

// These limit the table to about 25 MB. Real servers fill a few hundred cells.
constexpr std::size_t kMaxCells = 20'000, kMaxKeptInCell = 256;

// Each value is a time, and the number of samples that it stands for.
StepRow MakeRow(std::int64_t batch, std::int64_t samples, std::vector<std::pair<float, double>>& values) {
  std::ranges::sort(values);
  const auto quantile = [&](double fraction) {
    // If the fraction falls exactly between two values, the result is their mean.
    const double wanted = fraction * static_cast<double>(samples);
    double below = 0;
    std::size_t i = 0;
    while (i + 1 < values.size() && (below += values[i].second) < wanted) ++i;
    const bool is_between = below == wanted && i + 1 < values.size();
    return Scaled(kSecond, is_between ? (values[i].first + values[i + 1].first) / 2 : values[i].first);
  };
  return {.batch = batch, .samples = samples, .step = quantile(0.5), .low = quantile(0.1), .high = quantile(0.9)};
}

}  // namespace

void StepTable::Add(const vitals::DecodeSteps& steps, double tokens) {
  const Key key{steps.batch, LogCell(steps.context, kContextCellsPerDoubling)};
  if (cells_.size() == kMaxCells && !cells_.contains(key)) return;
  Cell& cell = cells_[key];
  ++cell.samples;
  cell.context_sum += steps.context;
  cell.token_sum += tokens;
  const auto seconds = static_cast<float>(Share(steps.step, kSecond));
  if (cell.seconds.size() < kMaxKeptInCell) {
    cell.seconds.push_back(seconds);
  } else if (const std::size_t slot = random_() % static_cast<std::size_t>(cell.samples); slot < kMaxKeptInCell) {
    cell.seconds[slot] = seconds;
  }
}

std::vector<StepRow> StepTable::Rows() const {
  std::vector<StepRow> rows;
  for (auto next = cells_.begin(); next != cells_.end();) {
    const std::int64_t batch = next->first.first;
    std::vector<std::pair<float, double>> values;
    std::int64_t samples = 0, with_context = 0;
    double context_sum = 0;
    for (; next != cells_.end() && next->first.first == batch; ++next) {
      const Cell& cell = next->second;
      for (const float seconds : cell.seconds)
        values.emplace_back(seconds, Share(cell.samples, std::ssize(cell.seconds)));
      samples += cell.samples;
      context_sum += cell.context_sum;
      if (cell.context_sum > 0) with_context += cell.samples;
    }
    rows.push_back(MakeRow(batch, samples, values));
    if (with_context > 0) rows.back().context = context_sum / static_cast<double>(with_context);
  }
  return rows;
}

}  // namespace stepscope::rules
