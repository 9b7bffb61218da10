#include "knowledge/engines/file_name.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "knowledge/engines/trace_traits.h"

namespace stepscope::engines {
namespace {

std::string GroupText(const Pattern::Groups& groups, const char* key) {
  const auto found = groups.find(key);
  return found == groups.end() ? "" : found->second;
}

std::optional<int> ParseRank(std::string_view text) {
  constexpr int kMaxRanks = 1 << 20;
  const std::optional<int> rank = LeadingNumber<int>(text);
  return rank >= 0 && rank < kMaxRanks ? rank : std::nullopt;
}

std::optional<std::int64_t> GraphSize(Pattern TraceTraits::*pattern, std::string_view name) {
  for (const Engine& engine : AllEngines()) {
    if (const auto groups = (engine.trace.*pattern).Match(name))
      return ParseNumber<std::int64_t>(GroupText(*groups, "size"));
  }
  return std::nullopt;
}

FileName FromGroups(const Engine* engine, const Pattern::Groups& groups) {
  const auto number = [&](const char* key) { return ParseRank(GroupText(groups, key)); };
  return {.engine = engine,
          .run = GroupText(groups, "run"),
          // The first ten digits are the seconds since the epoch, whatever the unit.
          .time_s = ParseNumber<std::int64_t>(GroupText(groups, "time").substr(0, 10)),
          .rank = number("rank"),
          .coordinates = {number("dp"), number("pp"), number("tp"), number("ep")},
          .stage = ParseStage(GroupText(groups, "stage")),
          .merged = groups.contains("merged"),
          .frontend = groups.contains("frontend")};
}

}  // namespace

int RankAt(const Coordinates& at, GroupSizes sizes) {
  const std::int64_t stage = at.data.value_or(0) * sizes.pipeline + at.pipeline.value_or(0);
  return static_cast<int>(std::min<std::int64_t>(stage * sizes.tensor + at.tensor.value_or(0), INT32_MAX));
}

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
  // A loose scheme such as FlashRec's also matches other engines' names, so the match with the most groups wins.
  std::optional<Pattern::Groups> best;
  const Engine* owner = nullptr;
  for (const Engine& engine : AllEngines()) {
    for (const Pattern& pattern : engine.trace.files) {
      std::optional<Pattern::Groups> groups = pattern.Match(name);
      if (!groups || (best && best->size() >= groups->size())) continue;
      best = std::move(groups);
      owner = &engine;
    }
  }
  if (best) return FromGroups(owner, *best);

  // People and other tools choose names such as "trace-rank-3.json" or "host_123.1700000000123.pt.trace.json".
  static const Pattern kRank(R"((?i)^(?P<run>.*?)rank[-_]?(?P<rank>\d+))");
  static const Pattern kTime(R"(\.(?P<time>\d{13,19})\.pt\.trace\.json)");
  Pattern::Groups groups = kRank.Match(name).value_or(Pattern::Groups{});
  groups.merge(kTime.Match(name).value_or(Pattern::Groups{}));
  return FromGroups(nullptr, groups);
}

bool FileNamesHaveGroup(const Engine& engine, const std::string& group) {
  return std::ranges::any_of(engine.trace.files, [&](const Pattern& pattern) { return pattern.HasGroup(group); });
}

std::optional<Stage> ParseStage(std::string_view name) {
  const std::string lower = Lower(name);
  return lower == "extend" ? Stage::kPrefill : ParseEnum<Stage>(lower);
}

std::optional<std::int64_t> GraphSizeInRange(std::string_view name) {
  return GraphSize(&TraceTraits::graph_size_range, name);
}

std::optional<std::int64_t> GraphSizeInFileName(std::string_view name) {
  return GraphSize(&TraceTraits::graph_size_file, name);
}

}  // namespace stepscope::engines
