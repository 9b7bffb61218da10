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
  bool only_ending = false;  // No line of its own, such as the second half of "\r\n".
};

// Cuts console output into lines and filters them. It adds to Redactor::Text what only a console shows: the lines of
// several processes are interleaved, so each has its own state, and a value of several lines ends where its writer
// starts a new message or falls silent.
class ConsoleFilter {
 public:
  using Sink = std::function<void(const CleanLine&)>;
  explicit ConsoleFilter(secrets::Redactor redactor = {}) : redactor_(std::move(redactor)) {}

  // The bytes may be cut anywhere.
  void Feed(Stream stream, std::string_view bytes, Nanos now, const Sink& sink);
  // Passes on a last line that lacks its newline.
  void Finish(Nanos now, const Sink& sink);
  // Bytes were lost here. What follows is dropped until a message starts, since it may be the rest of a key or a
  // prompt.
  void Skip();

 private:
  struct PartialLine {
    std::string text;
    bool cut = false;
    bool after_return = false;
    bool lacks_start = false;
  };

  // A value that may go on in its writer's next line.
  struct OpenValue {
    Stream stream = Stream::kStderr;
    std::string tag;
    std::string repeated_header;  // Empty where the further lines come bare.
    Nanos last_ns = 0;
    secrets::RequestTextFilter filter;

    bool MayBeWriterOf(const Line& line) const;
    bool GoesOnIn(const Line& line) const;
  };

  void EndLine(Stream stream, std::string_view ending, Nanos now, const Sink& sink);
  void Pass(Stream stream, std::string_view text, std::string_view ending, Nanos now, const Sink& sink);
  std::optional<std::string> WithoutRequestText(Stream stream, std::string_view text, const Line& line, Nanos now);

  secrets::Redactor redactor_;
  std::array<PartialLine, 2> partial_;
  std::vector<OpenValue> open_values_;  // Oldest first.
};

// A stored log, filtered.
std::string FilterLog(std::string_view log, secrets::Redactor redactor = {});

}  // namespace stepscope::console
