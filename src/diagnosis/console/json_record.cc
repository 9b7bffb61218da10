#include "diagnosis/console/json_record.h"

#include <functional>

#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::console {
namespace {

struct FieldNames {
  std::vector<std::string> wrapped_line, message, level, traceback, process, pid, logger, time, server;
};

const FieldNames& JsonFields() {
  static const FieldNames names = [] {
    FieldNames read;
    TableReader::Parse({"json_logs.toml", ResourceContent("json_logs.toml")}, [&](const TableReader& top) {
      top.Read({{"wrapped_line", read.wrapped_line},
                {"message", read.message},
                {"level", read.level},
                {"traceback", read.traceback},
                {"process", read.process},
                {"pid", read.pid},
                {"logger", read.logger},
                {"time", read.time},
                {"server", read.server}});
    });
    return read;
  }();
  return names;
}

const Json& AtPath(const Json& object, const std::string& path) {
  const Json& whole = Member(object, path.c_str());
  const std::size_t dot = path.find('.');
  if (!whole.is_null() || dot == path.npos) return whole;
  return AtPath(Member(object, path.substr(0, dot).c_str()), path.substr(dot + 1));
}

// Some formatters give a traceback as a list of lines.
std::optional<std::string> FirstText(const Json& record, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const Json& value = AtPath(record, name);
    if (value.is_string()) return value.get<std::string>();
    if (value.is_number_integer()) return value.dump();
    if (!value.is_array()) continue;
    std::string text;
    for (const Json& line : value) {
      if (line.is_string()) text += line.get_ref<const std::string&>();
      if (!text.ends_with('\n')) text += '\n';
    }
    return text;
  }
  return std::nullopt;
}

}  // namespace

Json ParseJsonLine(std::string_view text) {
  if (!text.starts_with("{\"")) return {};
  return ParsePythonJson(std::string(text) + (text.ends_with(" ...") ? "\"}" : ""));
}

std::optional<JsonRecord> JsonRecord::From(const Json& json) {
  if (!json.is_object()) return std::nullopt;
  const FieldNames& names = JsonFields();
  const std::optional<std::string> message = FirstText(json, names.message);
  if (!message) return std::nullopt;
  JsonRecord record;
  record.id_ = std::to_string(std::hash<std::string>()(*message));
  record.text_ = *message;
  if (const auto traceback = FirstText(json, names.traceback)) record.text_ += '\n' + *traceback;
  record.text_ = WithoutEscapes(record.text_);
  record.level_ = FirstText(json, names.level).value_or("");
  record.process_ = FirstText(json, names.process).value_or("");
  record.logger_ = FirstText(json, names.logger).value_or("");
  record.pid_ = ParseNumber<int>(FirstText(json, names.pid).value_or(""));
  return record;
}

std::vector<Line> JsonRecord::Lines(const Line& outer) const {
  Line line = outer;
  line.header = id_;
  line.header_repeats = true;
  line.logger = logger_;
  if (!level_.empty()) line.level = ParseLevel(level_);
  if (pid_) line.pid = pid_;
  if (!process_.empty() && process_ != "MainProcess") line.process = process_;
  line.tag += line.process;
  std::vector<Line> lines;
  for (const std::string_view body : Split(text_, '\n')) lines.emplace_back(line).body = body;
  return lines;
}

std::optional<std::string> WrappedOutput(const Json& json) { return FirstText(json, JsonFields().wrapped_line); }
std::string TimeOfJsonLine(const Json& json) { return FirstText(json, JsonFields().time).value_or(""); }
std::string ServerOfJsonLine(const Json& json) { return FirstText(json, JsonFields().server).value_or(""); }

std::optional<std::string> UnwrapLine(std::string_view text) {
  std::optional<std::string> line = WrappedOutput(ParseJsonLine(text));
  while (line && (line->ends_with('\n') || line->ends_with('\r'))) line->pop_back();
  return line;
}

}  // namespace stepscope::console
