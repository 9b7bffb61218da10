// Compares what logs, metrics and histories say about the servers of two runs.
//
// Servers are paired (pairing.h), and each pair's decode steps are compared at like batch size and context (decode.h).
// The gate checks those steps, and that no server crashed. Start-up, memory, limits, settings and findings are listed
// side by side, since each was measured only once.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/warning.h"
#include "diagnosis/results/gate.h"
#include "diagnosis/results/server_settings.h"
#include "diagnosis/server_diff/decode.h"

namespace stepscope::server_diff {

// A time, a size or a limit. A side's value is empty if it is not known.
struct FigureChange {
  std::string name;
  Sides<std::optional<std::int64_t>> values;

  // Returns the change as a share, or nothing unless both values are known and the first is not 0.
  std::optional<double> change() const {
    return values[0] > 0 && values[1] ? std::optional(Share(*values[1] - *values[0], *values[0])) : std::nullopt;
  }
};

enum class FindingStatus : std::uint8_t { kAppeared, kWent, kStayed };
constexpr auto NamesOf(FindingStatus) {
  using enum FindingStatus;
  return std::to_array<Named<FindingStatus>>({{kAppeared, "appeared"}, {kWent, "went"}, {kStayed, "stayed"}});
}

struct FindingChange {
  FindingStatus status = FindingStatus::kStayed;
  findings::Finding finding;  // As it is after, unless it went.
};

struct ServerChange {
  Sides<deployment::Server> servers;
  Sides<std::string> summaries;  // What limits each side, in one sentence.
  DecodeChange decode;
  std::string why_not;  // Why the steps were not compared or are inconclusive, or else empty.
  std::vector<FigureChange> startup, memory, limits;            // The last row of `startup` may be the "total".
  std::optional<std::vector<results::SettingChange>> settings;  // It is empty unless both sides have settings.
  std::vector<FindingChange> findings;                          // Those that appeared come first.
};

struct Comparison {
  struct Side {
    std::string path;
    std::int64_t runs = 0;
    bool synthetic = false;
  };

  Sides<Side> sides;
  std::vector<ServerChange> servers;
  std::vector<std::string> crashed;  // The names of the servers that crashed after.
  std::vector<std::string> caveats;
  std::optional<results::Gate> gate;
  Warnings warnings;
};

// The servers that one path holds. There is at least one.
struct Run {
  std::string path;
  std::vector<servers::Analysis> servers;
};

// Each side has at least one run. Further runs are repeats of the first.
Comparison Compare(const Sides<std::vector<Run>>& runs, std::optional<double> fail_above);

}  // namespace stepscope::server_diff
