#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "serving/server/server.h"

namespace stepscope::profile {

// Knows how many of a server's processes write a trace, and which of them wrote a given file.
class RankLayout {
 public:
  explicit RankLayout(const server::Server& server);

  // Returns 0 if the number is not known.
  std::int64_t count() const { return count_; }
  // Counts the copies of the model that serve separate requests. Each needs traffic of its own to take steps.
  int replicas() const { return dp_ * attention_dp_; }
  int nodes() const { return nodes_; }

  // Ranks count from 0. Returns nothing for a file that belongs to no single rank, such as a merged trace.
  std::optional<int> RankOf(const std::string& file_name) const;
  // Returns a name such as "rank 5 (TP-1, DP-1)".
  std::string NameOf(int rank) const;

 private:
  const engines::Engine& engine_;
  int tp_, pp_, dp_, nodes_;
  int attention_dp_;  // Replicas of attention inside each tensor group.
  std::int64_t count_ = 0;
};

}  // namespace stepscope::profile
