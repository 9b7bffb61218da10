// What holds for the console's filter and reader on any input. The tests and the fuzzer both check it.
#pragma once

#include <string>
#include <string_view>

#include "base/core/text.h"
#include "diagnosis/console/console_reader.h"

namespace stepscope::test {

// All that a reader gives out, after it was fed in pieces of this size.
inline std::string AllThatIsRead(std::string_view log, std::size_t piece, const secrets::Redactor& redactor = {}) {
  std::string copy;
  console::ConsoleReader reader(redactor, [&](std::string_view line) { copy += line; });
  for (std::size_t at = 0; at < log.size(); at += piece) reader.Feed(console::Stream::kStderr, log.substr(at, piece));
  reader.Finish();
  std::string all = ValidUtf8(copy) + reader.LastLines(100);
  for (const console::Entry& entry : reader.Entries()) all += entry.message + '\n' + entry.detail + '\n';
  return all;
}

// Empty where there is no fault.
inline std::string_view FaultInConsole(std::string_view bytes, std::size_t piece) {
  const std::string all = AllThatIsRead(bytes, piece);
  if (all != ValidUtf8(all)) return "an entry is not valid UTF-8";
  if (all != AllThatIsRead(bytes, bytes.size() + 1)) return "the result depends on where the bytes were cut";

  constexpr std::string_view kMark = "Zq7Xw9Kp2";
  if (Contains(bytes, "Zq7") || Contains(bytes, "Kp2")) return {};
  secrets::Redactor redactor;
  redactor.Learn(kMark);
  const std::string marked = std::string(bytes).insert(bytes.size() / 2, kMark);
  if (Contains(AllThatIsRead(marked, piece, redactor) + redactor.Text(marked), kMark))
    return "a learnt key got through";
  // Whatever came before, a prompt on a line of its own stays hidden, and a crash after it is found.
  const std::string after = std::string(bytes) + "\nINFO 01-02 03:04:05 [a.py:1] prompt: " + std::string(kMark) +
                            "\nERROR 01-02 03:04:06 [b.py:2] the end\n";
  const std::string read = AllThatIsRead(after, piece);
  if (Contains(read, kMark)) return "a prompt got through";
  return Contains(read, "the end") ? "" : "a later message was lost";
}

}  // namespace stepscope::test
