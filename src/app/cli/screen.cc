#include "app/cli/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "app/cli/terminal.h"
#include "base/core/files.h"
#include "base/core/text.h"

namespace stepscope::cli {

Screen::Screen() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH}) sigaddset(&set, signal);
  sigprocmask(SIG_BLOCK, &set, &saved_mask_);
  signals_ = signalfd(-1, &set, SFD_CLOEXEC);
  Enter();
}

Screen::~Screen() {
  Leave();
  close(signals_);
  sigprocmask(SIG_SETMASK, &saved_mask_, nullptr);
}

void Screen::Enter() {
  if (termios mode{}; tcgetattr(STDIN_FILENO, &mode) == 0) {
    saved_mode_ = mode;
    mode.c_lflag &= ~(ICANON | ECHO);
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  WriteAll(STDOUT_FILENO, "\x1b[?1049h\x1b[?25l\x1b[?7l");  // Switch screens; disable the cursor and wrapping.
}

void Screen::Leave() const {
  WriteAll(STDOUT_FILENO, "\x1b[?7h\x1b[?25h\x1b[?1049l");
  if (saved_mode_) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_mode_);
}

std::size_t Screen::Height() const {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 1 ? size.ws_row : 24;
}

void Screen::Draw(std::string_view text, std::string_view status) const {
  // Each line is cleared as it is written: clearing the screen first would flicker.
  const std::vector<std::string_view> lines = Split(text, '\n');
  std::string frame = "\x1b[H";
  for (std::size_t row = 0; row + 1 < Height(); ++row)
    ((frame += "\x1b[2K") += row < lines.size() ? lines[row] : "") += '\n';
  const std::size_t width = StyleOf(STDOUT_FILENO).width;
  WriteAll(STDOUT_FILENO, frame + "\x1b[2K\x1b[7m" + Shorten(Printable(status), width != 0 ? width : 80) + "\x1b[0m");
}

char Screen::AwaitKey(Nanos timeout) {
  pollfd watched[] = {{signals_, POLLIN}, {saved_mode_ ? STDIN_FILENO : -1, POLLIN}};
  if (poll(watched, 2, static_cast<int>(std::min<Nanos>(timeout / kMillisecond, INT32_MAX))) <= 0) return 0;
  if (signalfd_siginfo signal{}; watched[0].revents != 0 && read(signals_, &signal, sizeof signal) > 0) {
    if (signal.ssi_signo == SIGTSTP) {
      Leave();
      raise(SIGSTOP);
      Enter();
    }
    return signal.ssi_signo == SIGTSTP || signal.ssi_signo == SIGWINCH ? 0 : 'q';
  }
  char key = 0;
  return read(STDIN_FILENO, &key, 1) == 1 ? key : 'q';
}

}  // namespace stepscope::cli
