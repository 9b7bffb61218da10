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

// A request rate that changes from `from` to `to`. It advances with each request, not with time.
struct Ramp {
  RampShape shape = RampShape::kLinear;
  double from = 0, to = 0;
};

struct Pace {
  int concurrency = 0;  // 0 means no limit. A conversation keeps its slot between turns.
  double rate = 0;      // Requests per second; 0 sends all at once.
  std::uint32_t seed = 0;
  double burstiness = 1;  // The shape of the gaps' gamma distribution: 1 is Poisson, and infinity is even.
  std::optional<Ramp> ramp;
  int count = 0;            // The number of requests, which `ramp` and `exact_rate` need.
  bool exact_rate = false;  // Scale the random gaps so that their mean matches the rate exactly.
};

// Generates the time at which each request is due. The first is due at 0.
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
