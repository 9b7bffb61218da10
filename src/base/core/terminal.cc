#include "base/core/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/core/text.h"

namespace stepscope {
namespace {

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsCapableTerminal(int descriptor) { return isatty(descriptor) != 0 && Variable("TERM") != "dumb"; }

void PrintLines(std::string_view kind, std::string_view message) {
  std::string out = fmt::format("{}stepscope: {}", IsCapableTerminal(STDERR_FILENO) ? "\r\x1b[K" : "", kind);
  for (const std::string_view line : Split(message, '\n')) out += Printable(line) + '\n';
  std::fputs(out.c_str(), stderr);
}

}  // namespace

TerminalStyle StyleOf(int descriptor) {
  TerminalStyle style{.colour = IsCapableTerminal(descriptor) && Variable("NO_COLOR").empty()};
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) == 0) style.width = size.ws_col;
  if (const int columns = std::atoi(Variable("COLUMNS").data()); columns > 0) style.width = columns;
  return style;
}

void PrintNote(std::string_view message) { PrintLines("", message); }
void PrintWarning(std::string_view message) { PrintLines("warning: ", message); }
void PrintError(std::string_view message) { PrintLines("error: ", message); }

ProgressBar::ProgressBar(std::string title)
    : title_(std::move(title)),
      enabled_(IsCapableTerminal(STDERR_FILENO)),
      next_draw_(std::chrono::steady_clock::now() + std::chrono::milliseconds(500)) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::Update(double fraction, std::string_view detail) {
  if (!enabled_) return;
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + std::chrono::milliseconds(100);
  std::string bar;
  if (fraction >= 0) {
    constexpr int kCells = 24;
    fraction = std::min(fraction, 1.0);
    bar = fmt::format(" [{:<{}}] {:3.0f}%", std::string(static_cast<std::size_t>(fraction * kCells), '#'), kCells,
                      fraction * 100);
  }
  const std::size_t width = StyleOf(STDERR_FILENO).width;
  const std::string line = Shorten(Printable(fmt::format("{}{} {}", title_, bar, detail)), width > 1 ? width - 1 : 79);
  std::fputs(("\r" + line + "\x1b[K").c_str(), stderr);
  drawn_ = true;
}

}  // namespace stepscope
