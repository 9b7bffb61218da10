#pragma once

#include <map>
#include <vector>

#include "trace/timeline/reference.h"

namespace stepscope::timeline {

// Gives sources to the events that have none of their own: by position, else by alignment, else by name.
void MapSources(Timeline& timeline, const std::vector<const Reference*>& references);

// What the three ways share.
class Mapper {
 public:
  struct Pass {
    const Reference* reference = nullptr;
    const Reference::Pass* pass = nullptr;
  };

  Mapper(Timeline& timeline, const std::vector<const Reference*>& references);

  void MapByPosition();
  void MapByAlignment();
  void MapByName();

 private:
  bool NeedsSource(Row event) const;
  Row Import(const Reference& reference, Row stack);
  // An event keeps the operator and shapes of its own launch, where it has them.
  void Assign(Row event, Row stack, Row source, Attribution attribution, bool shapes_apply);

  Timeline& timeline_;
  std::vector<Pass> graphs_;
  std::vector<Pass> named_;  // The eager steps, and the graphs whose launches name their kernels.
  std::map<const Reference*, std::vector<Row>> imported_;
};

}  // namespace stepscope::timeline
