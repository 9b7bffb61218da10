#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "knowledge/engines/engine.h"
#include "knowledge/engines/stage.h"

namespace stepscope::engines {

// A rank's position in the engine's parallel groups, as far as a name shows it.
struct Coordinates {
  std::optional<int> data, pipeline, tensor, expert;

  auto operator<=>(const Coordinates&) const = default;
  bool empty() const { return *this == Coordinates{}; }
};

// The numbers of ranks in a tensor-parallel group and in a pipeline.
struct GroupSizes {
  std::int64_t tensor = 1, pipeline = 1;
};
// Returns the global rank. The tensor-parallel rank varies fastest, then the pipeline stage, then the replica.
int RankAt(const Coordinates& at, GroupSizes sizes);
// Parses a label from a merged trace, such as "TP00-DP01".
Coordinates ParseRankLabel(std::string_view label);
// Returns a text such as "TP 0, DP 1".
std::string DescribeCoordinates(const Coordinates& coordinates);

// What a trace's file name says.
struct FileName {
  const Engine* engine = nullptr;      // The engine whose naming scheme it follows.
  std::string run;                     // All files of one recording share this, but other recordings may too.
  std::optional<std::int64_t> time_s;  // When it was written, if each rank puts its own time in the name.
  std::optional<int> rank;
  Coordinates coordinates;
  std::optional<Stage> stage;
  bool merged = false;
  bool frontend = false;

  bool names_rank() const { return rank || !coordinates.empty(); }
};

FileName ParseFileName(std::string_view name);
// Returns whether any of the engine's file name patterns has this group, such as "tp".
bool FileNamesHaveGroup(const Engine& engine, const std::string& group);
// Accepts our own names in any case, and SGLang's "EXTEND".
std::optional<Stage> ParseStage(std::string_view name);
// These return a captured graph's batch size, from the name of a range around the capture or of the trace file.
std::optional<std::int64_t> GraphSizeInRange(std::string_view name);
std::optional<std::int64_t> GraphSizeInFileName(std::string_view name);

}  // namespace stepscope::engines
