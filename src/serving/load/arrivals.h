#pragma once

#include <cstdint>
#include <optional>
#include <random>

#include "base/core/enum_names.h"
#include "base/core/units.h"

namespace stepscope::load {

enum class RampShape : std::uint8_t { kLinear, kExponential };
constexpr auto NamesOf(RampShape) {
  using enum RampShape;
  return std::to_array<Named<RampShape>>({{kLinear, "linear"}, {kExponential, "exponential"}});
}

// It advances by request, not by time.
struct Ramp {
  RampShape shape = RampShape::kLinear;
  double from = 0, to = 0;
};

struct Pace {
  int concurrency = 0;  // 0 is no limit. A conversation keeps its slot between its turns.
  double rate = 0;      // Requests a second; 0 is all at once.
  std::uint32_t seed = 0;
  double burstiness = 1;  // The shape of the gaps' gamma distribution: 1 is Poisson, and infinity is even.
  std::optional<Ramp> ramp;
  int count = 0;            // Of the requests, for a ramp and for the next.
  bool exact_rate = false;  // The gaps are scaled so that their mean is the rate's.
};

// When each request is due. The first is at 0.
class Arrivals {
 public:
  explicit Arrivals(const Pace& pace);
  Nanos Next();

 private:
  double DrawGap();

  Pace pace_;
  std::mt19937 random_;
  int index_ = 0;
  double scale_ = 1;
  Nanos due_ = 0;
};

}  // namespace stepscope::load
