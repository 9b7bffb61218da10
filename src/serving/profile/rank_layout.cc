#include "serving/profile/rank_layout.h"

#include <fmt/core.h>

#include <algorithm>

#include "knowledge/engines/file_name.h"
#include "knowledge/engines/server_traits.h"
#include "knowledge/engines/trace_traits.h"

namespace stepscope::profile {

RankLayout::RankLayout(const server::Server& server)
    : engine_(server.engine()),
      tp_(std::max(server.Number("tp"), 1)),
      pp_(std::clamp(server.Number("pp"), 1, 1 << 12)),
      dp_(std::clamp(server.Number("dp"), 1, 1 << 12)),
      nodes_(std::max(server.Number("nodes"), 1)),
      attention_dp_(std::clamp(server.Number("attention_dp"), 1, 1 << 12)) {
  // SGLang 1.0 still reports the old switch.
  if (attention_dp_ == 1 && server.Switch("dp_inside_tp") == true) std::swap(dp_, attention_dp_);
  // A size that the launch command omits is 1, unless it could be in a config file that we failed to read.
  const bool command_is_complete = server.launch_command() != nullptr && server.launch_command()->names_engine() &&
                                   server.launch_command()->config_problem().empty();
  const bool has_ranks = FileNamesHaveGroup(engine_, "rank") || FileNamesHaveGroup(engine_, "tp");
  if (server.Number("tp") > 0 || command_is_complete || !has_ranks) {
    count_ = std::int64_t{tp_} * pp_ * dp_;
  }
}

std::optional<int> RankLayout::RankOf(const std::string& file_name) const {
  const engines::FileName name = engines::ParseFileName(file_name);
  // A user's prefix can make a rank's file look like another engine's merged one.
  const bool of_no_rank = name.engine == &engine_ && (name.merged || name.frontend);
  if (of_no_rank || engine_.trace.other_files.FoundIn(file_name)) return std::nullopt;
  engines::Coordinates at = name.coordinates;
  if (at.data) *at.data /= attention_dp_;
  // A group whose size the server cannot tell us is not in count(), so its members share a number.
  if (!engine_.server.settings.contains("pp")) at.pipeline.reset();
  // An engine's own rank may or may not count across replicas.
  if (name.rank >= std::int64_t{tp_} * pp_) return name.rank;
  if (name.rank) at = {.data = at.data, .tensor = name.rank};
  return engines::RankAt(at, {tp_, pp_});
}

std::string RankLayout::NameOf(int rank) const {
  std::string name = fmt::format("rank {}", rank);
  if (count_ == 0 || !FileNamesHaveGroup(engine_, "tp") || FileNamesHaveGroup(engine_, "rank")) return name;
  name += fmt::format(" (TP-{}", rank % tp_);
  if (dp_ > 1) name += fmt::format(", DP-{}", rank / tp_ / pp_);
  if (pp_ > 1) name += fmt::format(", PP-{}", rank / tp_ % pp_);
  return name + ")";
}

}  // namespace stepscope::profile
