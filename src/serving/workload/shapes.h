#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "serving/load/random_prompts.h"
#include "serving/workload/options.h"

// A shape describes a request by its lengths and shared blocks. Its tokens are generated when it is sent.
namespace stepscope::workload {

inline constexpr std::int64_t kMaxRequests = 10'000'000;

struct TurnShape {
  int input = 1, output = 1;  // The new tokens of this turn.
  Nanos delay = 0;
  Nanos after_first = 0;  // In a replay, it is due this long after the conversation's first turn.
};

struct Shape {
  std::vector<load::Block> shared;  // The blocks with which its input begins.
  int input = 1, output = 1;
  std::optional<Nanos> at;
  std::vector<TurnShape> later_turns;

  // Returns the input and output tokens of all its turns.
  std::int64_t total_tokens() const;
};

// Generates the workloads random, generated-shared-prefix and prefix_repetition. Throws InputError.
std::vector<Shape> GenerateShapes(const DatasetOptions& options);

// Unlike std::shuffle, this gives the same order on every platform.
template <typename T>
void Shuffle(std::vector<T>& items, std::mt19937& random) {
  for (std::size_t i = items.size(); i > 1; --i)
    std::swap(items[i - 1], items[load::DrawBetween(random, 0, static_cast<int>(i) - 1)]);
}

}  // namespace stepscope::workload
