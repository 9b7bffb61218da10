#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>

#include "base/render/document.h"

namespace stepscope {

// Follows NO_COLOR and COLUMNS. What is not a terminal has no colour, and a width only if COLUMNS gives one.
using render::TerminalStyle;
TerminalStyle StyleOf(int descriptor);

// A line on standard error, such as "stepscope: warning: ...". The message may span lines; it is made printable.
void PrintNote(std::string_view message);
void PrintWarning(std::string_view message);
void PrintError(std::string_view message);

// A bar on standard error that shows only on a terminal, and only once the work has lasted half a second.
class ProgressBar {
 public:
  explicit ProgressBar(std::string title);
  ~ProgressBar();

  // A negative fraction is "not known". Any thread may call.
  void Update(double fraction, std::string_view detail);

 private:
  const std::string title_;
  const bool enabled_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point next_draw_;
  bool drawn_ = false;
};

}  // namespace stepscope
