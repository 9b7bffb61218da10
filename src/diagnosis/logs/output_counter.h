#pragma once

#include "base/core/units.h"

namespace stepscope::logs {

// Works out the output tokens and the exact time of each of one scheduler's decode lines.
//
// A line gives the rate since the line before, but its time only to the second, although several lines may share a
// second. The tokens can also be estimated from the batch size and the number of steps, which is exact if the batch did
// not change. Since the tokens are the rate times the gap, each source corrects the other. This class is a Kalman
// filter whose state is the time of the latest line and the total of the tokens.
class OutputCounter {
 public:
  struct Line {
    Nanos time = 0, resolution = 0;
    double rate = 0;
    double estimate = 0, error = 0;  // Of the tokens. The error is a standard deviation.
  };

  // Returns the line's tokens, with any correction to those of earlier lines.
  double Add(const Line& line);
  // Returns the best estimate of the latest line's time, or 0 before the first.
  Nanos time() const { return time_; }

 private:
  Nanos time_ = 0;
  double variance_ = 0;    // Of `time_`, in square seconds.
  double covariance_ = 0;  // Of `time_` and the total.
};

}  // namespace stepscope::logs
