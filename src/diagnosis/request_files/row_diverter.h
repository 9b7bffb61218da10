#pragma once

#include <string>
#include <vector>

#include "base/core/json_fwd.h"
#include "base/core/progress.h"
#include "base/io/byte_source.h"
#include "diagnosis/latency/stored.h"

namespace stepscope::request_files {

// Passes on the text of a result without the rows of its request tables, which it reads as they go by. They can be
// hundreds of megabytes, and the rest is small enough for a JSON tree. A number takes the place of each table's rows.
class RowDiverter : public io::ByteSource {
 public:
  RowDiverter(io::ByteSource& text, Progress& progress) : text_(text), progress_(progress) {}

  std::size_t Read(char* buffer, std::size_t size) override;

  // Returns the rows that were taken out of a run, which was parsed from this source's text.
  latency::StoredRows TakeRows(const Json& run);
  // Returns whether the text was cut off among a table's rows. The table and its run are then closed after the last
  // whole row.
  bool ended_in_table() const { return ended_ && in_table_; }

 private:
  // Each of these consumes the start of `text`, and returns false if it needs more to go on.
  bool PassToTable(std::string_view& text);
  bool ReadRows(std::string_view& text);
  void ReadChunk();

  io::ByteSource& text_;
  Progress& progress_;
  const std::string header_ = '"' + latency::StoredHeader() + '"';
  std::string input_, output_;
  std::vector<latency::StoredRows> tables_;
  bool in_table_ = false, ended_ = false;
};

}  // namespace stepscope::request_files
