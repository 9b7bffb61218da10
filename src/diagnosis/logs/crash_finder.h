#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/secrets/redactor.h"
#include "diagnosis/logs/record.h"
#include "diagnosis/servers/evidence.h"

namespace stepscope::logs {

// Decides whether one start of a server ended in a crash, and finds its root cause.
//
// An error that the server outlived did not end it. So this keeps only the lines since the server last made progress,
// and gives them to the console's reader when the start is over, or when they fill a megabyte. Lines after a request to
// shut down are ignored, because a shutdown causes errors of its own.
class CrashFinder {
 public:
  // What follows the lines so far.
  enum class Next : std::uint8_t { kNotKnown, kEndOfLog, kAnotherStart };

  // `time` is the line's own, or that of the latest line with one.
  void Add(const Record& record, Nanos time);
  // The server made progress at this time or later. 0 stands for now, in a log without times.
  void AddProgress(Nanos time);
  // Adds the line that shows a request to shut down.
  void AddShutdown(const Record& record, Nanos time);
  // Remembers the keys in a line of settings, so that an error which quotes one does not reveal it.
  void LearnKeys(std::string_view settings);

  void set_served(bool served) { served_ = served; }
  bool shut_down() const { return shut_down_; }
  // Returns the crash, if the start ends here.
  std::optional<servers::Crash> Find(Next next) const;
  // Returns the engine that the kept lines name, or null.
  const engines::Engine* FindEngine() const;

 private:
  struct KeptLine {
    Nanos time = 0;
    std::uint32_t start = 0, size = 0, body_size = 0;
    std::optional<engines::Level> level;
    bool has_header = false;
    bool is_refusal = false;
  };

  std::string_view TextOf(const KeptLine& line) const { return std::string_view(text_).substr(line.start, line.size); }
  std::string_view BodyOf(const KeptLine& line) const { return TextOf(line).substr(line.size - line.body_size); }
  bool IsSuspect(const KeptLine& line, bool only_fatal) const;
  std::optional<servers::Crash> Read(Next follows) const;
  void DropFirst(std::size_t count);

  secrets::Redactor redactor_;
  std::string text_;
  std::vector<KeptLine> lines_;
  std::size_t before_progress_ = 0;  // The lines that came before the latest progress.
  Nanos alive_ns_ = 0;               // An error before this time was outlived.
  std::optional<servers::Crash> found_;
  std::string shutdown_line_;
  std::size_t keys_ = 0;
  bool served_ = false, shut_down_ = false;
};

}  // namespace stepscope::logs
