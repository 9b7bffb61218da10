#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "dialect/dialect.h"

namespace stepscope::inputs {

// A rank's place in the engine's parallel groups, as far as a name tells.
struct Coordinates {
  std::optional<int> data, pipeline, tensor, expert;

  auto operator<=>(const Coordinates&) const = default;
  bool empty() const { return *this == Coordinates{}; }
};

// From a merged file's label, "TP00-DP01".
Coordinates ParseRankLabel(std::string_view label);
// "TP 0, DP 1"
std::string DescribeCoordinates(const Coordinates& coordinates);

// What a trace's file name says.
struct FileName {
  const dialect::Engine* engine = nullptr;  // Whose scheme it follows.
  std::string run;                          // The same for all files of one capture, and maybe of others.
  std::optional<std::int64_t> time_s;       // When it was written, where each rank stamps its own name.
  std::optional<int> rank;
  Coordinates coordinates;
  std::optional<dialect::Stage> stage;
  bool merged = false;
  bool frontend = false;

  bool names_rank() const { return rank || !coordinates.empty(); }
};

FileName ParseFileName(std::string_view name);

}  // namespace stepscope::inputs
