#pragma once

#include <termios.h>

#include <csignal>
#include <cstddef>
#include <optional>
#include <string_view>

#include "base/core/units.h"

namespace stepscope::cli {

// Uses the terminal's alternate screen, and reads keys as they are pressed. The terminal is restored on destruction,
// and while the program is suspended.
class Screen {
 public:
  Screen();
  ~Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  std::size_t Height() const;
  // Truncates the text to the screen's height, and puts the status on the last line.
  void Draw(std::string_view text, std::string_view status) const;
  // Returns 0 on a timeout or when the window is resized. A signal to terminate is returned as 'q'.
  char AwaitKey(Nanos timeout);

 private:
  void Enter();
  void Leave() const;

  std::optional<termios> saved_mode_;
  sigset_t saved_mask_{};
  int signals_ = -1;
};

}  // namespace stepscope::cli
