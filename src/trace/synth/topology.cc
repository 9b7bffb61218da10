#include "trace/synth/topology.h"

namespace stepscope::synth {

RankCoordinates CoordinatesOf(const Options& options, int rank) {
  RankCoordinates place{.rank = rank,
                        .tensor = rank % options.tensor,
                        .data = rank / options.tensor / options.pipeline,
                        .pipeline = rank / options.tensor % options.pipeline};
  place.expert = (place.data * options.tensor + place.tensor) % options.expert;
  return place;
}

Group GroupOf(const Options& options, int rank, Axis axis) {
  const auto key = [&](int member) {
    const RankCoordinates place = CoordinatesOf(options, member);
    switch (axis) {
      case Axis::kTensor:
        return std::pair(place.data, place.pipeline);
      case Axis::kPipeline:
        return std::pair(place.data, place.tensor);
      case Axis::kData:
        return std::pair(place.pipeline, place.tensor);
      default:
        return std::pair(place.pipeline, (place.data * options.tensor + place.tensor) / options.expert);
    }
  };
  Group group;
  for (int member = 0; member < options.ranks(); ++member) {
    if (key(member) == key(rank)) group.ranks.push_back(member);
  }
  group.name = 1 + static_cast<int>(axis) * options.ranks() + group.ranks.front();
  return group;
}

}  // namespace stepscope::synth
