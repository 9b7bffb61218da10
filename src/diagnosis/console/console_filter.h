#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/secrets/redactor.h"
#include "base/secrets/request_text.h"
#include "diagnosis/console/entry.h"
#include "diagnosis/console/patterns.h"

namespace stepscope::console {

// A line without keys, request text or terminal escapes.
struct CleanLine {
  Stream stream = Stream::kStderr;
  std::string_view text;
  std::string_view ending;   // "\n", a progress bar's "\r", or nothing at the end of the output.
  bool only_ending = false;  // Only an ending with no line of its own, such as the second half of "\r\n".
};

// Splits console output into lines, and removes keys and request text from them. Unlike Redactor::Text, it handles the
// interleaved output of several processes. Each writer has its own state, and a quoted value that spans lines ends when
// its writer starts a new message or is silent for two seconds.
class ConsoleFilter {
 public:
  using Sink = std::function<void(const CleanLine&)>;
  explicit ConsoleFilter(secrets::Redactor redactor = {}) : redactor_(std::move(redactor)) {}

  // The bytes may be split anywhere.
  void Feed(Stream stream, std::string_view bytes, Nanos now, const Sink& sink);
  // Emits a last line that lacks its newline.
  void Finish(Nanos now, const Sink& sink);
  // Call this if bytes were lost. What follows is dropped until a message starts, because it may be the rest of a key
  // or a prompt.
  void Skip();

 private:
  struct PartialLine {
    std::string text;
    bool cut = false;
    bool after_return = false;
    bool lacks_start = false;
  };

  // A quoted value that may continue on its writer's next line.
  struct OpenValue {
    Stream stream = Stream::kStderr;
    std::string tag;
    std::string repeated_header;  // Empty if the logger puts no header on continuation lines.
    Nanos last_ns = 0;
    secrets::RequestTextFilter filter;

    bool MayBeWriterOf(const Line& line) const;
    bool ContinuesIn(const Line& line) const;
  };

  PartialLine& PartialOf(Stream stream) { return partial_[stream == Stream::kStdout ? 0 : 1]; }
  void EndLine(Stream stream, std::string_view ending, Nanos now, const Sink& sink);
  void FilterLine(Stream stream, std::string_view text, std::string_view ending, Nanos now, const Sink& sink);
  std::optional<std::string> WithoutRequestText(Stream stream, std::string_view text, const Line& line, Nanos now);

  secrets::Redactor redactor_;
  std::array<PartialLine, 2> partial_;
  std::vector<OpenValue> open_values_;  // Oldest first.
};

// Filters a whole saved log.
std::string FilterLog(std::string_view log, secrets::Redactor redactor = {});

}  // namespace stepscope::console
