// Reads what SGLang writes about each finished request: the lines of --export-metrics-to-file, and the events of
// --log-requests with --log-requests-format json. Only ids, counts and times are kept, and never any text.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/warning.h"
#include "base/io/byte_source.h"
#include "diagnosis/findings/finding.h"
#include "diagnosis/requests/table.h"

namespace stepscope::request_files {

// These take the decoded start of a file. Exported metrics have a file to themselves, but events may be among a log's
// other lines.
bool StartsWithExportedMetrics(std::string_view start);
bool HasRequestEvents(std::string_view start);
// This is also true of a log whose settings promise events that are yet to come.
bool MayHaveRequestEvents(std::string_view start);

struct SglangRequests {
  requests::Table table;
  int schedulers = 1;                 // The number of data-parallel ranks that served them.
  std::vector<findings::Note> notes;  // What the records lack, and the flag that adds it.
};

// Passes text on unchanged, and collects the records in it. A log and its requests can so be read in one pass.
class SglangRecordTap : public io::ByteSource {
 public:
  explicit SglangRecordTap(io::ByteSource& text);
  ~SglangRecordTap() override;
  SglangRecordTap(const SglangRecordTap&) = delete;
  SglangRecordTap& operator=(const SglangRecordTap&) = delete;

  std::size_t Read(char* buffer, std::size_t size) override;

  // Call this once, when the text has been read to its end. The warnings begin with `name`.
  SglangRequests Finish(const std::string& name, Warnings& warnings);

 private:
  class Collector;

  io::ByteSource& text_;
  std::string open_line_;  // The start of a line whose end has not been read.
  std::unique_ptr<Collector> collector_;
};

}  // namespace stepscope::request_files
