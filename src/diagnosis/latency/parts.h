#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/units.h"

namespace stepscope::latency {

// What a request was doing, or waiting for. docs/reference/requests.md defines each.
enum class Part : std::uint8_t {
  kClient,
  kFrontEnd,
  kBehindPrefill,
  kQueue,
  kPrefill,
  kTransfer,
  kDecode,
  kStalledByPrefill,
  kPreempted,
  kNotKnown,
};
constexpr auto NamesOf(Part) {
  using enum Part;
  return std::to_array<Named<Part>>({{kClient, "client"},
                                     {kFrontEnd, "front_end"},
                                     {kBehindPrefill, "behind_prefill"},
                                     {kQueue, "queue"},
                                     {kPrefill, "prefill"},
                                     {kTransfer, "transfer"},
                                     {kDecode, "decode"},
                                     {kStalledByPrefill, "stalled_by_prefill"},
                                     {kPreempted, "preempted"},
                                     {kNotKnown, "not_known"}});
}

// A time for each part.
struct Parts {
  std::array<Nanos, kNamesOf<Part>.size()> times{};

  Nanos& operator[](Part part) { return times[static_cast<std::size_t>(part)]; }
  Nanos operator[](Part part) const { return times[static_cast<std::size_t>(part)]; }
};

// An index into requests::Table::requests.
using RequestIndex = std::uint32_t;
inline constexpr RequestIndex kNobody = UINT32_MAX;

// A stretch of one request's life. Where two parts were interleaved, as a queue and the prefills ahead of it are, their
// times are right but their order is not.
struct Span {
  Nanos start = 0, length = 0;  // On the table's clock.
  Part part = Part::kNotKnown;
  RequestIndex culprit = kNobody;  // The request whose prefill it waited for, if the evidence supports one.
  Nanos by_long_prompts = 0;       // The part of the length that the prefills of long prompts took.

  Nanos end() const { return start + length; }
};

// One request's latency. Its spans follow one another from `sent` to `end`, so the parts add up to the latency.
struct Split {
  std::vector<Span> spans;
  Parts parts;
  std::vector<RequestIndex> held_up_by;  // The spans' culprits, the one that cost most first.
};

}  // namespace stepscope::latency
