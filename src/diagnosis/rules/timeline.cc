#include "diagnosis/rules/timeline.h"

namespace stepscope::rules {

void Timeline::Add(const vitals::Sample& sample, const deployment::Server& server) {
  if (blocks_.empty() || sample.time_ns - blocks_.back().start_ns > block_length_) {
    if (blocks_.size() == kMaxBlocks) JoinPairs();
    blocks_.emplace_back();
  }
  builder_.Add(sample, server, blocks_.back());
  if (sample.steps && !sample.disturbed) steps_.Add(*sample.steps, sample.vitals.accept_length.value_or(1));
}

void Timeline::JoinPairs() {
  // Only short neighbours are joined, so that a night's idle time does not become part of a block.
  while (blocks_.size() > kMaxBlocks * 3 / 4) {
    block_length_ *= 2;
    std::size_t last = 0;
    for (std::size_t next = 1; next < blocks_.size(); ++next) {
      if (blocks_[next].end_ns - blocks_[last].start_ns <= block_length_) {
        blocks_[last].Append(blocks_[next]);
      } else {
        blocks_[++last] = blocks_[next];
      }
    }
    blocks_.resize(last + 1);
  }
}

Stretch Timeline::Total() const {
  Stretch total;
  for (const Stretch& block : blocks_) total.Append(block);
  return total;
}

}  // namespace stepscope::rules
