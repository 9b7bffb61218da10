#pragma once

#include <termios.h>

#include <csignal>
#include <cstddef>
#include <optional>
#include <string_view>

#include "base/core/units.h"

namespace stepscope::cli {

// The terminal's alternate screen, with keys read as they are pressed. All is put back on leaving, also by a signal.
class Screen {
 public:
  Screen();
  ~Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  std::size_t Height() const;
  // Cuts the page to the screen, and puts the status on the last line.
  void Draw(std::string_view page, std::string_view status) const;
  // 0 when the time is up or the window has changed. A signal to stop reads as 'q'.
  char AwaitKey(Nanos timeout);

 private:
  void Enter();
  void Leave() const;

  std::optional<termios> saved_mode_;
  sigset_t saved_mask_{};
  int signals_ = -1;
};

}  // namespace stepscope::cli
