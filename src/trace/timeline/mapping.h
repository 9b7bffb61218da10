#pragma once

#include <map>
#include <vector>

#include "trace/timeline/reference.h"

namespace stepscope::timeline {

// A kernel in a graph replay has no stack of its own. The mapper finds its source in reference traces, by three methods
// in descending order of certainty. Each method handles only the events that earlier ones left without a site.
class Mapper {
 public:
  struct Pass {
    const Reference* reference = nullptr;
    const Reference::Pass* pass = nullptr;
  };

  Mapper(Timeline& timeline, const std::vector<const Reference*>& references);

  // Matches the n-th kernel of a replay with the n-th launch of a capture of the same graph.
  void MapByPosition();
  // Aligns each step's kernels with those of the most similar reference pass.
  void MapByAlignment();
  // Gives a kernel whatever all reference launches of the same name have in common.
  void MapByName();

 private:
  bool NeedsSource(Row event) const;
  Row Import(const Reference& reference, Row stack);
  // If the event has a launch of its own, it keeps that launch's operator and shapes.
  void Assign(Row event, Row stack, Row source, Attribution attribution, bool shapes_apply);

  Timeline& timeline_;
  std::vector<Pass> graphs_;
  std::vector<Pass> named_;  // The eager steps, and the captured graphs whose launches name their kernels.
  std::map<const Reference*, std::vector<Row>> imported_;
};

}  // namespace stepscope::timeline
