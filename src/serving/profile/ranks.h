#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "serving/server/server.h"

namespace stepscope::profile {

// How many processes of a server write a trace, and which of them a file's name belongs to.
class Ranks {
 public:
  explicit Ranks(const server::Server& server);

  // 0 where it is not known.
  std::int64_t count() const { return count_; }
  // Copies of the model that serve requests apart: each needs traffic of its own to take steps.
  int replicas() const { return dp_ * attention_dp_; }
  int nodes() const { return nodes_; }

  // From 0. Nothing for a file that is no rank's, such as a merged one.
  std::optional<int> RankOf(const std::string& file_name) const;
  // "rank 5 (TP-1, DP-1)"
  std::string NameOf(int rank) const;

 private:
  const engines::Engine& engine_;
  int tp_, pp_, dp_, nodes_;
  int attention_dp_;  // Replicas of attention inside each tensor group.
  std::int64_t count_ = 0;
};

}  // namespace stepscope::profile
