#include "diagnosis/logs/line_reader.h"

#include <algorithm>
#include <optional>

#include "base/core/text.h"
#include "diagnosis/console/json_record.h"
#include "diagnosis/console/patterns.h"

namespace stepscope::logs {
namespace {

// Shorter lines say nothing that is read.
constexpr std::size_t kMinLineBytes = 6;

inline Record RecordOf(std::string_view line, const PrefixLayout& layout, const Record& outer) {
  return {.server = layout.server.size > 0 ? layout.server.In(line) : outer.server,
          .output = line.substr(layout.output),
          .process = layout.process.In(line),
          .body = line.substr(layout.body),
          .written = layout.written.Read(line),
          .collected = layout.collected ? layout.collected.Read(line) : outer.collected,
          .level = layout.level,
          .has_header = layout.has_header};
}

// `request` ends with the path, and `reply` begins with the status.
Reply ReadReply(const engines::LogLine& format, std::string_view request, std::string_view reply) {
  if (reply.starts_with('4')) return Reply::kRefused;
  if (reply.starts_with('5')) return Contains(request, " /health") ? Reply::kUnhealthy : Reply::kOther;
  const bool generates =
      std::ranges::any_of(format.endpoints, [&](const std::string& path) { return request.ends_with(path); });
  return generates && reply.starts_with("200") ? Reply::kAccepted : Reply::kOther;
}

// Finds each position of one byte, so that a text without that byte is searched only once.
class ByteFinder {
 public:
  ByteFinder(std::string_view text, char byte) : text_(text), byte_(byte), next_(text.find(byte)) {}
  std::size_t From(std::size_t at) { return next_ < at ? next_ = text_.find(byte_, at) : next_; }

 private:
  std::string_view text_;
  char byte_;
  std::size_t next_;
};

}  // namespace

void LineReader::Read(std::span<char> text) {
  records_.clear();
  kept_.clear();
  partial_.clear();
  figures_used_ = 0;
  ReadLines(text, {}, true);
  if (!partial_.empty()) ReadLines(Keep(std::exchange(partial_, {})), {}, true);
}

void LineReader::ReadLines(std::span<char> text, const Record& outer, bool may_be_cut) {
  const std::string_view all(text.data(), text.size());
  ByteFinder newlines(all, '\n'), returns(all, '\r'), escapes(all, '\x1b');
  // A collector puts its prefix only before the first of the lines that a progress bar writes over each other.
  std::optional<Record> overwritten;
  for (std::size_t start = 0, end = 0; start < all.size(); start = end + 1) {
    end = std::min({newlines.From(start), returns.From(start), all.size()});
    const std::string_view line = escapes.From(start) < end ? console::RemoveEscapes(text.subspan(start, end - start))
                                                            : all.substr(start, end - start);
    if (line.size() >= kMinLineBytes)
      ReadLine(line, overwritten ? *overwritten : outer, may_be_cut && end == all.size());
    if (end + 1 >= all.size() || all[end] == '\n' || all[end + 1] == '\n') {
      overwritten.reset();
    } else if (!overwritten) {
      overwritten = RecordOf(line, prefixes_.Of(line), outer);
    }
  }
}

void LineReader::ReadLine(std::string_view line, const Record& outer, bool may_be_cut) {
  constexpr std::size_t kMaxAccessBytes = 300, kMinMessageBytes = 20;
  FormatHit hit = FindFormat(line);
  while (hit.format != nullptr && hit.format->line != nullptr && hit.format->line->kind != LineKind::kAccess) {
    const std::size_t length = ReadKnownLine(line, hit, outer, may_be_cut);
    if (length == 0) {
      hit = {};
      break;
    }
    line.remove_prefix(length);
    if (line.size() < kMinMessageBytes) return;
    hit = FindFormat(line);
    if (hit.format == nullptr) return;
  }
  const PrefixLayout& layout = prefixes_.Of(line);
  Record record = RecordOf(line, layout, outer);
  // The container runtime splits a long line, and marks each part but the last with a P.
  const bool is_partial = record.collected && line.substr(0, layout.output).ends_with(" P ");
  if (is_partial || (!partial_.empty() && line.substr(0, layout.output).ends_with(" F "))) {
    partial_ += record.output;
    if (!is_partial) ReadLines(Keep(std::exchange(partial_, {})), record, false);
    return;
  }
  if (record.body.starts_with("{\"") && ReadJson(record)) return;
  if (hit.format != nullptr && (hit.format->line == nullptr || hit.position <= layout.body + kMaxAccessBytes)) {
    record.format = hit.format;
    if (hit.format->line != nullptr) {
      record.reply = ReadReply(*hit.format->line, line.substr(0, hit.position),
                               line.substr(hit.position + hit.format->keyword_size));
    }
  }
  records_.push_back(record);
}

std::size_t LineReader::ReadKnownLine(std::string_view line, const FormatHit& hit, const Record& outer,
                                      bool may_be_cut) {
  const engines::LogLine& format = *hit.format->line;
  const PrefixLayout& layout = prefixes_.Before(line, hit);
  if (layout.quotes_keyword || line.substr(layout.body).starts_with("{\"")) return 0;
  if (!format.pattern.empty() && !format.pattern.FoundIn(Trim(line.substr(layout.body)))) return 0;

  if (figures_used_ == figures_.size()) figures_.emplace_back();
  Figures& figures = figures_[figures_used_];
  figures.Clear();
  for (const auto& [figure, start] : layout.figures) {
    std::size_t at = start;
    if (const double value = figure == Figure::kIgnored ? -1 : ConsumeFigure(line, at); value >= 0)
      figures.Add(figure, value);
  }
  std::size_t start = hit.position;
  std::string_view id;
  if (format.kind == LineKind::kRequest) {
    const std::size_t id_start = start + hit.format->keyword_size;
    start = line.find(", ", id_start);
    if (start == line.npos) return 0;
    id = line.substr(id_start, start - id_start);
  }
  const std::string_view message = line.substr(start);
  std::size_t length = line.size();
  if (!format.labels.empty() || !format.units.empty()) ReadLabelledFigures(format, message, figures);
  if (!format.keys.empty()) {
    if (pairs_.size() <= hit.format->index) pairs_.resize(hit.format->index + 1);
    length = std::max(hit.position + hit.format->keyword_size,
                      start + pairs_[hit.format->index].Read(format, message, may_be_cut, figures));
  }
  if (!std::ranges::all_of(format.required, [&](Figure figure) { return figures.Has(figure); })) return 0;

  ++figures_used_;
  Record& record = records_.emplace_back(RecordOf(line, layout, outer));
  record.format = hit.format;
  record.figures = &figures;
  record.id = id;
  return length;
}

bool LineReader::ReadJson(const Record& line) {
  // A collector may wrap an engine's own JSON.
  constexpr int kMaxDepth = 2;
  // Docker splits its lines into parts of this size.
  constexpr std::size_t kDockerPartBytes = 16 << 10;
  if (json_depth_ == kMaxDepth) return false;
  const Json json = console::ParseJsonLine(line.body);
  std::optional<std::string> output = console::WrappedOutput(json);
  const std::optional<console::JsonRecord> message = output ? std::nullopt : console::JsonRecord::From(json);
  if (!output && !message) return false;

  Record outer = line;
  if (const Stamp stamp = ParseStamp(console::TimeOfJsonLine(json))) outer.collected = stamp;
  if (std::string server = console::ServerOfJsonLine(json); !server.empty())
    outer.server = kept_.emplace_back(std::move(server));
  ++json_depth_;
  if (output) {
    partial_ += *output;
    if (output->size() < kDockerPartBytes || output->ends_with('\n'))
      ReadLines(Keep(std::exchange(partial_, {})), outer, false);
  } else if (const std::vector<console::Line> lines = message->Lines({}); !message->has_level()) {
    // Without a level, the record is a collector's, and its message is the engine's output.
    for (const console::Line& each : lines) ReadLines(Keep(std::string(each.body)), outer, false);
  } else if (!lines.empty()) {
    // Only the first line of a message can be of a known kind. The console's reader finds the others in `output`.
    const std::size_t first = records_.size();
    ReadLine(kept_.emplace_back(lines.front().body), outer, false);
    records_.resize(first + 1, outer);
    Record& record = records_.back();
    record.output = line.output;
    if (!record.has_header) {
      record.has_header = true;
      record.level = lines.front().level;
      record.process = kept_.emplace_back(lines.front().process);
      record.written = outer.collected;
    }
  }
  --json_depth_;
  return true;
}

}  // namespace stepscope::logs
