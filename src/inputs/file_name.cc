#include "inputs/file_name.h"

#include <fmt/core.h>

#include <charconv>

#include "base/text.h"

namespace stepscope::inputs {
namespace {

std::string GroupText(const dialect::Groups& groups, const char* key) {
  const auto found = groups.find(key);
  return found == groups.end() ? "" : found->second;
}

template <typename T>
std::optional<T> ParseNumber(std::string_view text) {
  T value = 0;
  const bool read = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
  return read && value >= 0 ? std::optional(value) : std::nullopt;
}

std::optional<int> ParseRank(std::string_view text) {
  const std::optional<int> rank = ParseNumber<int>(text);
  return rank < 1 << 20 ? rank : std::nullopt;
}

FileName FromGroups(const dialect::Engine* engine, const dialect::Groups& groups) {
  const auto number = [&](const char* key) { return ParseRank(GroupText(groups, key)); };
  return {.engine = engine,
          .run = GroupText(groups, "run"),
          // Epoch seconds are the first ten digits, whatever the unit.
          .time_s = ParseNumber<std::int64_t>(GroupText(groups, "time").substr(0, 10)),
          .rank = number("rank"),
          .coordinates = {number("dp"), number("pp"), number("tp"), number("ep")},
          .stage = dialect::ParseStage(GroupText(groups, "stage")),
          .merged = groups.contains("merged"),
          .frontend = groups.contains("frontend")};
}

}  // namespace

Coordinates ParseRankLabel(std::string_view label) {
  const auto after = [&](std::string_view tag) {
    const std::size_t at = label.find(tag);
    return at == label.npos ? std::nullopt : ParseRank(label.substr(at + tag.size()));
  };
  return {after("DP"), after("PP"), after("TP"), after("EP")};
}

std::string DescribeCoordinates(const Coordinates& coordinates) {
  std::vector<std::string> parts;
  for (const auto& [tag, value] : {std::pair("TP", coordinates.tensor), std::pair("DP", coordinates.data),
                                   std::pair("PP", coordinates.pipeline), std::pair("EP", coordinates.expert)}) {
    if (value) parts.push_back(fmt::format("{} {}", tag, *value));
  }
  return Join(parts, ", ");
}

FileName ParseFileName(std::string_view name) {
  // A loose scheme such as FlashRec's also fits others' names, so the one that explains most of the name wins.
  std::optional<dialect::Groups> best;
  const dialect::Engine* owner = nullptr;
  for (const dialect::Engine& engine : dialect::Engines()) {
    for (const dialect::Pattern& pattern : engine.files) {
      std::optional<dialect::Groups> groups = pattern.Match(name);
      if (!groups || (best && best->size() >= groups->size())) continue;
      best = std::move(groups);
      owner = &engine;
    }
  }
  if (best) return FromGroups(owner, *best);

  // Names of people's and other tools' making: "trace-rank-3.json", "host_123.1700000000123.pt.trace.json".
  static const dialect::Pattern kRank(R"((?i)^(?P<run>.*?)rank[-_]?(?P<rank>\d+))");
  static const dialect::Pattern kTime(R"(\.(?P<time>\d{13,19})\.pt\.trace\.json)");
  dialect::Groups groups = kRank.Match(name).value_or(dialect::Groups{});
  groups.merge(kTime.Match(name).value_or(dialect::Groups{}));
  return FromGroups(nullptr, groups);
}

}  // namespace stepscope::inputs
