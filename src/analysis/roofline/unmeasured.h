#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::roofline {

// The time of GEMMs, attention and experts that is in no entry, by cause.
class UnmeasuredTime {
 public:
  explicit UnmeasuredTime(const timeline::Timeline& timeline);

  // A row of trace.gpu that is in no call.
  void Add(model::Row event);
  // For each cause, its share of `all` GPU time and the remedy.
  std::vector<std::string> Notes(Nanos all) const;

 private:
  // Notes come in this order.
  enum class Cause : std::uint8_t { kInGraph, kOtherSize, kNoShapes, kNoOperator, kUnread };

  Cause CauseOf(const timeline::Work& work) const;
  std::string LongestNames(Cause cause) const;
  std::string Explanation(Cause cause) const;

  const timeline::Timeline& timeline_;
  bool has_shapes_ = false;
  // By the row that a note names: the kernel where there is no operator, and otherwise the source.
  std::map<Cause, std::map<model::Row, Nanos>> times_;
};

}  // namespace stepscope::roofline
