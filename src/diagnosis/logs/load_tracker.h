#pragma once

#include <string_view>

#include "base/core/units.h"
#include "diagnosis/logs/figures.h"
#include "diagnosis/logs/line_formats.h"

namespace stepscope::logs {

struct LoadLine {
  LineKind kind;
  const Figures& figures;
  std::string_view process;
  Nanos time = 0;        // 0 if the log has no times.
  Nanos resolution = 0;  // The true time is up to this much later.
};

// The samples of a log without times begin here.
inline constexpr Nanos kMadeUpStart = 100'000 * kSecond;

// Turns one engine's load lines into samples, for one start of a server. Their times never go back by much.
class LoadTracker {
 public:
  LoadTracker() = default;
  LoadTracker(const LoadTracker&) = delete;
  LoadTracker& operator=(const LoadTracker&) = delete;
  virtual ~LoadTracker() = default;

  // Returns a time at or after which the line shows that the server made progress, or a negative one if it shows none.
  virtual Nanos Add(const LoadLine& line) = 0;
  // Writes what was held back. `running_until` is the last time at which the server is known to have been up, or 0.
  virtual void Finish(Nanos running_until) = 0;
  // Returns whether a request that the server accepts is always followed by a load line.
  virtual bool LogsEveryRequest() const = 0;
};

}  // namespace stepscope::logs
