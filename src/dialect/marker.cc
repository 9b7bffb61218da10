#include "dialect/marker.h"

#include <charconv>

#include "base/text.h"

namespace stepscope::dialect {
namespace {

using Figure = std::optional<std::int64_t>;

Figure FigureOf(const Groups& groups, std::initializer_list<std::string> keys) {
  for (const std::string& key : keys) {
    const auto found = groups.find(key);
    if (found == groups.end()) continue;
    std::int64_t value = 0;
    const std::string& text = found->second;
    const bool number = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
    if (number && value >= 0 && value < std::int64_t{1} << 56) return value;
  }
  return std::nullopt;
}

std::optional<LengthSums> LengthsOf(const Groups& groups, const std::string& phase) {
  const auto sum = [&](const char* name) { return FigureOf(groups, {phase + name}); };
  if (!sum("_sq") || !sum("_sk") || !sum("_sqsq") || !sum("_sqsk")) return std::nullopt;
  return LengthSums{*sum("_sq"), *sum("_sk"), *sum("_sqsq"), *sum("_sqsk")};
}

Load LoadOf(const MarkerRule& rule, const Groups& groups) {
  Load load{.stage = rule.stage.value_or(Stage::kOther),
            .speculative = rule.part != Part::kWhole,
            .batch = FigureOf(groups, {"bs", "reqs"}),
            .tokens = FigureOf(groups, {"tokens", "toks"}),
            .prefill_lengths = LengthsOf(groups, "c"),
            .decode_lengths = LengthsOf(groups, "g")};
  const Figure prefills = FigureOf(groups, {"c"});
  const Figure decodes = FigureOf(groups, {"g"});
  const Figure prefill_tokens = prefills == 0 ? 0 : FigureOf(groups, {"c_sq"});
  const Figure decode_tokens = decodes == 0 ? 0 : FigureOf(groups, {"g_sq"});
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
  for (const Engine& engine : Engines()) {
    for (const MarkerRule& rule : engine.markers) {
      std::optional<Groups> groups = rule.pattern.Match(name);
      if (!groups) continue;
      for (const std::string_view word : Split(name, ' ')) {
        const std::size_t equals = word.find('=');
        if (equals != word.npos) groups->emplace(word.substr(0, equals), word.substr(equals + 1));
      }
      return Marker{&engine, &rule, LoadOf(rule, *groups)};
    }
  }
  return std::nullopt;
}

}  // namespace stepscope::dialect
