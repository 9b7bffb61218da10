#pragma once

#include <map>
#include <set>
#include <vector>

#include "diagnosis/findings/finding.h"
#include "diagnosis/latency/splitter.h"

namespace stepscope::latency {

// Adds up which requests each cause harmed, and writes the findings with the rules about a server.
class Causes {
 public:
  // Both arguments must outlive this object.
  Causes(const Splitter& splitter, const deployment::Server& server);

  // Call this once for each request, in the table's order.
  void Add(RequestIndex index, const Split& split);
  // The cause that cost most time comes first.
  std::vector<findings::Finding> Findings() const;

 private:
  struct Harm {
    RequestIndex request = 0;
    Nanos before_first_token = 0, after_first_token = 0;
    Nanos longest_gap_without = 0;
  };

  void AddLongPrompts(RequestIndex index, const Split& split, bool counts_wait);
  bool IsWorthAFinding(findings::Kind kind, const std::vector<Harm>& harms) const;
  findings::Finding Describe(findings::Kind kind) const;
  findings::Finding DescribeEviction(const rules::Stretch& stretch) const;
  void AddHarm(const std::vector<Harm>& harms, findings::Finding& finding) const;

  const Splitter& splitter_;
  const Activity& activity_;
  const deployment::Server& server_;
  // The input tokens of all requests, those that an unlimited cache would have held, and the part of those that missed.
  double input_tokens_ = 0, reusable_tokens_ = 0, lost_tokens_ = 0;
  double preemptions_ = 0;
  bool evicts_prefixes_ = false;
  std::map<findings::Kind, std::vector<Harm>> harms_;
  std::set<RequestIndex> long_culprits_;
};

}  // namespace stepscope::latency
