#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "diagnosis/logs/figures.h"
#include "diagnosis/logs/prefix_cache.h"
#include "diagnosis/logs/record.h"

namespace stepscope::logs {

// Splits a piece of a log into records. The result does not depend on the pieces before, so several readers can work on
// one log at once. An ordinary line costs no regular expression and no allocation.
class LineReader {
 public:
  // Removes colour codes from `text` in place. The records are valid until the next call.
  void Read(std::span<char> text);
  const std::vector<Record>& records() const { return records_; }

 private:
  // `outer` has the server and the collector's time for lines that lack their own.
  void ReadLines(std::span<char> text, const Record& outer, bool may_be_cut);
  void ReadLine(std::string_view line, const Record& outer, bool may_be_cut);
  // Returns the length that was read, or 0 if the line is not of the keyword's kind after all.
  std::size_t ReadKnownLine(std::string_view line, const FormatHit& hit, const Record& outer, bool may_be_cut);
  // Returns false if the line is not a JSON record.
  bool ReadJson(const Record& line);
  std::span<char> Keep(std::string text) { return kept_.emplace_back(std::move(text)); }

  PrefixCache prefixes_;
  std::vector<PairReader> pairs_;  // For each format.
  std::vector<Record> records_;
  std::deque<Figures> figures_;  // Only the first `figures_used_` belong to the records.
  std::size_t figures_used_ = 0;
  std::deque<std::string> kept_;  // Text that is not in the piece as such.
  std::string partial_;           // The first parts of a line that a collector split.
  int json_depth_ = 0;
};

}  // namespace stepscope::logs
