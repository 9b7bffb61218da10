#include "capture/ranks.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

namespace stepscope::capture {

Ranks::Ranks(const engines::Server& server)
    : control_(server.engine().profiler),
      tp_(std::max(server.Number("tp"), 1)),
      pp_(std::clamp(server.Number("pp"), 1, 1 << 12)),
      dp_(std::clamp(server.Number("dp"), 1, 1 << 12)),
      nodes_(std::max(server.Number("nodes"), 1)),
      dp_inside_tp_(server.Switch("dp_inside_tp").value_or(false)) {
  // A launch line that gives no size means one, unless a file of options may give it.
  const bool line_is_all =
      server.launch_line() != nullptr && server.launch_line()->names_engine() && !server.Setting("config_file");
  if (server.Number("tp") > 0 || line_is_all || control_.rank_patterns.empty()) {
    count_ = std::int64_t{tp_} * pp_ * (dp_inside_tp_ ? 1 : dp_);
  }
}

std::optional<int> Ranks::RankOf(const std::string& file_name) const {
  if (!control_.other_files.empty() && RE2::PartialMatch(file_name, control_.other_files)) return std::nullopt;
  const auto number = [&](const char* dimension) -> std::optional<int> {
    const auto pattern = control_.rank_patterns.find(dimension);
    short found = 0;
    // The last match, since the user's prefix comes first.
    if (pattern == control_.rank_patterns.end() || !RE2::PartialMatch(file_name, ".*" + pattern->second, &found))
      return std::nullopt;
    return found;
  };
  const std::int64_t per_replica = std::int64_t{tp_} * pp_;
  const std::int64_t replica = dp_inside_tp_ ? 0 : number("dp").value_or(0);
  const std::int64_t rank =
      number("rank").value_or(number("pp").value_or(0) * std::int64_t{tp_} + number("tp").value_or(0));
  // An engine's own rank may or may not count across replicas.
  return static_cast<int>(rank < per_replica ? replica * per_replica + rank : rank);
}

std::string Ranks::NameOf(int rank) const {
  std::string name = fmt::format("rank {}", rank);
  if (count_ == 0 || !control_.rank_patterns.contains("tp")) return name;
  name += fmt::format(" (TP-{}", rank % tp_);
  if (dp_ > 1 && !dp_inside_tp_) name += fmt::format(", DP-{}", rank / tp_ / pp_);
  if (pp_ > 1) name += fmt::format(", PP-{}", rank / tp_ % pp_);
  return name + ")";
}

}  // namespace stepscope::capture
