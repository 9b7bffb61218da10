#include "knowledge/engines/marker.h"

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "knowledge/engines/trace_traits.h"

namespace stepscope::engines {
namespace {

using Figure = std::optional<std::int64_t>;

// The limit is low enough that sums cannot overflow.
constexpr std::int64_t kMaxFigure = std::int64_t{1} << 56;

Figure ReadFigure(const Pattern::Groups& groups, std::initializer_list<std::string> keys) {
  for (const std::string& key : keys) {
    const auto found = groups.find(key);
    if (found == groups.end()) continue;
    const Figure value = LeadingNumber<std::int64_t>(found->second);
    if (value >= 0 && value < kMaxFigure) return value;
  }
  return std::nullopt;
}

std::optional<LengthSums> ReadLengths(const Pattern::Groups& groups, const std::string& phase) {
  const auto sum = [&](const char* name) { return ReadFigure(groups, {phase + name}); };
  if (!sum("_sq") || !sum("_sk") || !sum("_sqsq") || !sum("_sqsk")) return std::nullopt;
  return LengthSums{*sum("_sq"), *sum("_sk"), *sum("_sqsq"), *sum("_sqsk")};
}

Load ReadLoad(const MarkerRule& rule, const Pattern::Groups& groups) {
  Load load{.stage = rule.stage.value_or(Stage::kOther),
            .speculative = rule.part != Part::kWhole,
            .batch = ReadFigure(groups, {"bs", "reqs"}),
            .tokens = ReadFigure(groups, {"tokens", "toks"}),
            .prefill_lengths = ReadLengths(groups, "c"),
            .decode_lengths = ReadLengths(groups, "g")};
  const Figure prefills = ReadFigure(groups, {"c"});
  const Figure decodes = ReadFigure(groups, {"g"});
  const Figure prefill_tokens = prefills == 0 ? 0 : ReadFigure(groups, {"c_sq"});
  const Figure decode_tokens = decodes == 0 ? 0 : ReadFigure(groups, {"g_sq"});
  if (prefills && decodes) {
    if (!load.batch) load.batch = *prefills + *decodes;
    if (!rule.stage && *load.batch > 0) {
      load.stage = *decodes == 0 ? Stage::kPrefill : (*prefills == 0 ? Stage::kDecode : Stage::kMixed);
    }
    load.speculative |= decode_tokens > *decodes;
  }
  if (!load.tokens && (prefills ? prefill_tokens && decode_tokens : prefill_tokens || decode_tokens)) {
    load.tokens = prefill_tokens.value_or(0) + decode_tokens.value_or(0);
  }
  if (!load.tokens && rule.token_per_request) load.tokens = load.batch;
  return load;
}

}  // namespace

std::optional<Marker> ReadMarker(std::string_view name) {
  for (const Engine& engine : AllEngines()) {
    for (const MarkerRule& rule : engine.trace.markers) {
      std::optional<Pattern::Groups> groups = rule.pattern.Match(name);
      if (!groups) continue;
      for (const std::string_view word : Split(name, ' ')) {
        const std::size_t equals = word.find('=');
        if (equals != word.npos) groups->emplace(word.substr(0, equals), word.substr(equals + 1));
      }
      return Marker{&engine, &rule, ReadLoad(rule, *groups)};
    }
  }
  return std::nullopt;
}

}  // namespace stepscope::engines
