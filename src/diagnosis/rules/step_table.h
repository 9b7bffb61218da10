#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "diagnosis/vitals/series.h"

namespace stepscope::rules {

inline constexpr int kContextCellsPerDoubling = 4;

// Returns the value's cell on a logarithmic scale. Values up to 1 are in cell 0.
inline int LogCell(double value, int cells_per_doubling) {
  return value > 1 ? static_cast<int>(std::log2(static_cast<float>(value)) * static_cast<float>(cells_per_doubling))
                   : 0;
}

// The decode steps at one batch size.
struct StepRow {
  std::int64_t batch = 0;
  std::int64_t samples = 0;
  Nanos step = 0, low = 0, high = 0;  // The median, and the 10th and 90th percentiles.
  std::optional<double> context;      // The mean tokens for each request.
  // These are set later, if the model's config is known. The floor also needs the GPU's bandwidth.
  std::optional<double> bytes;  // What one rank must read in a step.
  std::optional<Nanos> floor;
};

// Keeps a server's decode step times by batch size and context, in bounded memory.
class StepTable {
 public:
  // The steps with one batch size, and contexts that are within 19% of each other.
  struct Cell {
    std::int64_t samples = 0;
    double context_sum = 0;
    double token_sum = 0;        // Of the tokens that a request gained in a step, which is 1 without speculation.
    std::vector<float> seconds;  // A uniform random choice of the samples, which is the same in every run.
  };
  using Key = std::pair<std::int64_t, int>;  // The batch, and the context's LogCell(), which is 0 if it is not known.

  void Add(const vitals::DecodeSteps& steps, double tokens = 1);

  const std::map<Key, Cell>& cells() const { return cells_; }
  // Returns a row for each batch size, smallest first.
  std::vector<StepRow> Rows() const;

 private:
  std::map<Key, Cell> cells_;
  std::minstd_rand random_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): a report must not change from run to run.
};

}  // namespace stepscope::rules
