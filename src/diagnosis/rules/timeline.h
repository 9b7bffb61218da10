#pragma once

#include <vector>

#include "diagnosis/rules/step_table.h"
#include "diagnosis/rules/stretch_builder.h"

namespace stepscope::rules {

// A server's samples over a time of any length, in a few megabytes. They are kept as blocks, which begin at one second
// and are joined in pairs whenever there are too many.
class Timeline {
 public:
  static constexpr std::size_t kMaxBlocks = 4096;

  // Samples must come in the order of their times. The server's limits may change between calls.
  void Add(const vitals::Sample& sample, const deployment::Server& server);
  // Call this when the server has started again.
  void Restart() { builder_.Restart(); }

  bool empty() const { return blocks_.empty(); }
  // The server was idle or stopped between two blocks that do not touch.
  const std::vector<Stretch>& blocks() const { return blocks_; }
  const StepTable& steps() const { return steps_; }
  Stretch Total() const;

 private:
  void JoinPairs();

  StretchBuilder builder_;
  StepTable steps_;
  std::vector<Stretch> blocks_;
  Nanos block_length_ = kSecond;
};

}  // namespace stepscope::rules
