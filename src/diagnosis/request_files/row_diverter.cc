#include "diagnosis/request_files/row_diverter.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/core/json.h"

namespace stepscope::request_files {

std::size_t RowDiverter::Read(char* buffer, std::size_t size) {
  while (output_.size() < size && !ended_) ReadChunk();
  const std::size_t count = output_.copy(buffer, size);
  output_.erase(0, count);
  return count;
}

latency::StoredRows RowDiverter::TakeRows(const Json& run) {
  const Json& csv = Member(Member(run, "request_table"), "csv");
  if (!csv.is_array() || csv.size() != 2 || !csv[1].is_number_unsigned() || csv[1] >= tables_.size())
    return latency::StoredRows::Of(run);
  return std::exchange(tables_[csv[1].get<std::size_t>()], {});
}

void RowDiverter::ReadChunk() {
  constexpr std::size_t kChunkBytes = 256 << 10;
  progress_.ThrowIfCancelled();
  const std::string chunk = text_.ReadUpTo(kChunkBytes);
  ended_ = chunk.size() < kChunkBytes;
  std::string_view text = input_.append(chunk);
  while (in_table_ ? ReadRows(text) : PassToTable(text)) {
  }
  input_.erase(0, input_.size() - text.size());
  if (ended_) output_ += in_table_ ? "]}}" : input_;
}

bool RowDiverter::PassToTable(std::string_view& text) {
  const std::size_t found = text.find(header_);
  in_table_ = found != std::string_view::npos;
  const std::size_t passed = in_table_ ? found + header_.size() : text.size() - std::min(text.size(), header_.size());
  output_ += text.substr(0, passed);
  text.remove_prefix(passed);
  if (!in_table_) return false;
  output_ += fmt::format(",{}", tables_.size());
  tables_.emplace_back();
  return true;
}

bool RowDiverter::ReadRows(std::string_view& text) {
  // A row has no character that JSON escapes, and is far shorter than this.
  constexpr std::size_t kMaxRowBytes = 64 << 10;
  while (!text.empty()) {
    const char next = text.front();
    if (next == ',' || next == ' ' || next == '\t' || next == '\r' || next == '\n') {
      if (next == '\n') output_ += next;  // Errors give the numbers of lines.
      text.remove_prefix(1);
      continue;
    }
    const std::size_t end = next == '"' ? text.find('"', 1) : 0;
    if (end == std::string_view::npos && text.size() < kMaxRowBytes) return false;
    if (end == std::string_view::npos || end == 0) {
      if (next != ']') output_ += ',';  // The reader of the JSON finds out what is wrong here.
      in_table_ = false;
      return true;
    }
    tables_.back().Add(text.substr(1, end - 1));
    text.remove_prefix(end + 1);
  }
  return false;
}

}  // namespace stepscope::request_files
