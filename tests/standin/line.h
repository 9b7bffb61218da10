// What the stand-in engine and the mocks share.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>
#include <string_view>

namespace stepscope::standin {

// Ends the process with a status that no test expects.
[[noreturn]] inline void Forbid(const std::string& what) {
  std::fprintf(stderr, "standin: forbidden: %s\n", what.c_str());
  _exit(70);
}

inline void Say(const std::string& text) {
  std::puts(text.c_str());
  std::fflush(stdout);
}

inline std::int64_t ClockNs(clockid_t clock = CLOCK_REALTIME) {
  timespec now{};
  clock_gettime(clock, &now);
  return std::int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

// A script's times count from here, so that all of them lie in the past.
inline std::int64_t ScriptOrigin() {
  static const std::int64_t origin = ClockNs() - std::int64_t{2} * 3600 * 1'000'000'000;
  return origin;
}

// One command of a script, read word by word.
class Line {
 public:
  explicit Line(std::string_view text) : rest_(text) {}

  std::string Word() {
    const std::string_view word = rest_.substr(0, rest_.find(' '));
    rest_.remove_prefix(std::min(word.size() + 1, rest_.size()));
    return std::string(word);
  }
  std::int64_t Number() { return std::strtoll(Word().c_str(), nullptr, 10); }
  // Nanoseconds after the origin. "@N" is N itself, so "@0" is a missing time.
  std::uint64_t Time() {
    const std::string word = Word();
    return word.starts_with('@') ? std::strtoull(word.c_str() + 1, nullptr, 10)
                                 : ScriptOrigin() + std::strtoll(word.c_str(), nullptr, 10);
  }
  std::string Rest() const { return std::string(rest_); }

 private:
  std::string_view rest_;
};

}  // namespace stepscope::standin

// Each double exports this. False for a command that it does not know.
extern "C" bool StandinCommand(const char* line);
