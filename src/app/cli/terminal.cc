#include "app/cli/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <utility>

#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

std::string_view EnvironmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsCapableTerminal(int descriptor) { return isatty(descriptor) != 0 && EnvironmentValue("TERM") != "dumb"; }

void PrintLines(std::string_view kind, std::string_view message) {
  std::string out = fmt::format("{}stepscope: {}", IsCapableTerminal(STDERR_FILENO) ? kClearLine : "", kind);
  for (const std::string_view line : Split(message, '\n')) out += Printable(line) + '\n';
  std::fputs(out.c_str(), stderr);
}

std::string ProgressBar(double fraction) {
  constexpr int kCells = 24;
  if (fraction < 0) return {};
  fraction = std::min(fraction, 1.0);
  return fmt::format(" [{:<{}}] {:3.0f}%", std::string(static_cast<std::size_t>(fraction * kCells), '#'), kCells,
                     fraction * 100);
}

class TerminalReporter : public Progress {
 public:
  void Note(std::string_view message) override { PrintNote(message); }
  void Warn(std::string_view message) override { PrintWarning(message); }
  bool interactive() const override { return isatty(STDERR_FILENO) != 0; }

  void BeginTask(std::string_view title) override {
    const std::lock_guard lock(mutex_);
    title_ = title;
    next_draw_ = IsCapableTerminal(STDERR_FILENO) ? Clock::now() + kFirstDrawDelay : Clock::time_point::max();
  }

  void UpdateTask(double fraction, std::string_view detail) override {
    const std::lock_guard lock(mutex_);
    const Clock::time_point now = Clock::now();
    if (now < next_draw_) return;
    next_draw_ = now + kRedrawInterval;
    const std::size_t width = StyleOf(STDERR_FILENO).width;
    const std::string line = Printable(fmt::format("{}{} {}", title_, ProgressBar(fraction), detail));
    std::fputs(("\r" + Shorten(line, width > 1 ? width - 1 : 79) + "\x1b[K").c_str(), stderr);
    drawn_ = true;
  }

  void EndTask() override {
    const std::lock_guard lock(mutex_);
    if (std::exchange(drawn_, false)) std::fputs(kClearLine, stderr);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kFirstDrawDelay{500}, kRedrawInterval{100};

  std::mutex mutex_;
  std::string title_;
  Clock::time_point next_draw_ = Clock::time_point::max();
  bool drawn_ = false;
};

}  // namespace

TerminalStyle StyleOf(int descriptor) {
  TerminalStyle style{.colour = IsCapableTerminal(descriptor) && EnvironmentValue("NO_COLOR").empty()};
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) == 0) style.width = size.ws_col;
  if (const int columns = LeadingNumber<int>(Trim(EnvironmentValue("COLUMNS"))).value_or(0); columns > 0)
    style.width = columns;
  return style;
}

void PrintNote(std::string_view message) { PrintLines("", message); }
void PrintWarning(std::string_view message) { PrintLines("warning: ", message); }
void PrintError(std::string_view message) { PrintLines("error: ", message); }

Progress& TerminalProgress() {
  static TerminalReporter progress;
  return progress;
}

}  // namespace stepscope::cli
