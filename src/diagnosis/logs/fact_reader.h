#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/units.h"
#include "diagnosis/deployment/server.h"

namespace stepscope::logs {

// Reads what a server says about itself during one start: its settings, limits, start-up time and memory. The formats
// are in each engine's startup.toml. Use a new reader for each start. Its memory is bounded, and it keeps no secret.
//
// `body` is a line without prefixes, colour codes and the engine's own header (time, level, rank and source file).
// `process` is any text that tells the processes of one server apart, such as "TP0" or "Worker_TP1 pid=7", or empty.
class FactReader {
 public:
  enum class Event : std::uint8_t {
    kNone,
    kFact,   // The line is an engine's, and server() may have changed.
    kReady,  // The server now accepts requests. This is returned once.
  };

  FactReader();
  FactReader(FactReader&&) noexcept;
  FactReader& operator=(FactReader&&) noexcept;
  ~FactReader();

  // A line that contains none of these is of no interest, so a caller may skip it.
  static const std::vector<std::string>& Keywords();
  // The same for a server that is already serving, when only a new start is of interest.
  static const std::vector<std::string>& StartKeywords();

  // Returns whether the line belongs to a later start than this reader's, so that it must go to a new reader. That
  // start may follow a crash before readiness. It is false for a reader that has read nothing.
  bool BeginsNewStart(std::string_view body) const;
  // `time` is 0 if it is not known.
  Event Add(std::string_view body, std::string_view process, Nanos time);
  // Gives the time of this start's first line that has one, which is seldom a line with a keyword. Without this call,
  // start-up is measured from the first line that was added.
  void SetFirstTime(Nanos time);
  // Says that the server has died, so that even a line which each of its processes logs shows a new start.
  void NoteCrash();

  bool started() const;  // One of the first lines of a start was read, so the log is not cut there.
  bool ready() const;
  // Builds the description, without a name. Its engine is null if no line was an engine's.
  deployment::Server server() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stepscope::logs
