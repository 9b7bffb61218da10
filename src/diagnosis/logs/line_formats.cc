#include "diagnosis/logs/line_formats.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "diagnosis/logs/fact_reader.h"
#include "diagnosis/logs/keyword_set.h"

namespace stepscope::logs {
namespace {

struct FormatTable {
  std::vector<LineFormat> formats;  // One for each keyword.
  KeywordSet keywords;
};

FormatTable MakeFormatTable() {
  std::vector<LineFormat> formats;
  std::vector<std::string> keywords;
  const auto add = [&](const std::string& keyword, const engines::LogLine* line, const engines::Engine* engine) {
    formats.push_back({line, engine, formats.size(), keyword.size()});
    keywords.push_back(keyword);
  };
  const auto add_lines = [&](const engines::LogTraits& traits, const engines::Engine* engine) {
    for (const engines::LogLine& line : traits.lines) {
      for (const std::string& keyword : line.keywords) add(keyword, &line, engine);
    }
  };
  // Of two keywords that begin alike, the one that was added first is found.
  for (const engines::Engine& engine : engines::AllEngines()) add_lines(engine.log, &engine);
  add_lines(engines::CommonLog(), nullptr);
  for (const std::string& keyword : FactReader::StartKeywords()) add(keyword, nullptr, nullptr);
  return {std::move(formats), KeywordSet(std::move(keywords))};
}

}  // namespace

FormatHit FindFormat(std::string_view text) {
  static const FormatTable table = MakeFormatTable();
  const std::optional<KeywordSet::Hit> hit = table.keywords.Find(text);
  return hit ? FormatHit{&table.formats[hit->keyword], hit->position} : FormatHit{};
}

const engines::Engine* EngineOfLine(std::string_view output) {
  for (const engines::Engine& engine : engines::AllEngines()) {
    if (engine.log.own_lines.FoundIn(output)) return &engine;
  }
  return nullptr;
}

}  // namespace stepscope::logs
