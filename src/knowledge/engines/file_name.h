#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "knowledge/engines/engine.h"
#include "knowledge/engines/stage.h"

namespace stepscope::engines {

// A rank's place in the engine's parallel groups, as far as a name tells.
struct Coordinates {
  std::optional<int> data, pipeline, tensor, expert;

  auto operator<=>(const Coordinates&) const = default;
  bool empty() const { return *this == Coordinates{}; }
};

// The sizes of the groups whose ranks count one after another.
struct GroupSizes {
  std::int64_t tensor = 1, pipeline = 1;
};
// A rank's number. Tensor-parallel ranks are neighbours, then come the pipeline's stages, then the replicas.
int RankAt(const Coordinates& at, GroupSizes sizes);
// From a merged file's label, "TP00-DP01".
Coordinates ParseRankLabel(std::string_view label);
// "TP 0, DP 1"
std::string DescribeCoordinates(const Coordinates& coordinates);

// What a trace's file name says.
struct FileName {
  const Engine* engine = nullptr;      // Whose scheme it follows.
  std::string run;                     // The same for all files of one capture, and maybe of others.
  std::optional<std::int64_t> time_s;  // When it was written, where each rank stamps its own name.
  std::optional<int> rank;
  Coordinates coordinates;
  std::optional<Stage> stage;
  bool merged = false;
  bool frontend = false;

  bool names_rank() const { return rank || !coordinates.empty(); }
};

FileName ParseFileName(std::string_view name);
// Whether some of the engine's file names give this group, such as "tp".
bool FileNamesGive(const Engine& engine, const std::string& group);
// As file names and exports spell it; also SGLang's "EXTEND".
std::optional<Stage> ParseStage(std::string_view name);
// The batch size of a captured graph, from the name of a range around the capture or from that of its file.
std::optional<std::int64_t> GraphSizeInRange(std::string_view name);
std::optional<std::int64_t> GraphSizeInFileName(std::string_view name);

}  // namespace stepscope::engines
