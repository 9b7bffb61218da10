#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "serving/load/random_prompts.h"
#include "serving/workload/options.h"

// Requests that are known by their lengths, and whose tokens are made as they are sent.
namespace stepscope::workload {

inline constexpr std::int64_t kMostRequests = 10'000'000;

struct TurnShape {
  int input = 1, output = 1;  // New tokens.
  Nanos delay = 0;
  Nanos after_first = 0;  // In a replay, it is due so long after the conversation's first turn.
};

struct Shape {
  std::vector<load::Block> shared;  // The start of its input.
  int input = 1, output = 1;
  std::optional<Nanos> at;
  std::vector<TurnShape> later_turns;

  // In and out, by the end of its last turn.
  std::int64_t total_tokens() const;
};

// Those of random, generated-shared-prefix and prefix_repetition. Throws InputError.
std::vector<Shape> GenerateShapes(const DatasetOptions& options);

// The same order on every platform.
template <typename T>
void Shuffle(std::vector<T>& items, std::mt19937& random) {
  for (std::size_t i = items.size(); i > 1; --i)
    std::swap(items[i - 1], items[load::DrawBetween(random, 0, static_cast<int>(i) - 1)]);
}

}  // namespace stepscope::workload
