#include "dialect/dialect.h"

#include <toml++/toml.h>

#include "base/resources.h"
#include "base/text.h"

namespace stepscope::dialect {
namespace {

using Node = toml::node_view<const toml::node>;

std::string TextOf(Node node) { return node.value_or(std::string()); }

std::vector<std::string> TextsOf(Node node) {
  std::vector<std::string> texts;
  if (const toml::array* array = node.as_array()) {
    for (const toml::node& element : *array) texts.push_back(TextOf(Node(element)));
  }
  return texts;
}

std::vector<Pattern> PatternsOf(Node node) {
  std::vector<Pattern> patterns;
  for (const std::string& text : TextsOf(node)) patterns.emplace_back(text);
  return patterns;
}

MarkerRule ReadMarkerRule(Node rule) {
  const std::string part = TextOf(rule["part"]);
  return {Pattern(TextOf(rule["pattern"])),
          ParseStage(TextOf(rule["stage"])),
          part == "verify" ? Part::kVerify : (part == "after" ? Part::kAfter : Part::kWhole),
          rule["token_per_request"].value_or(false),
          rule["shared"].value_or(false),
          TextOf(rule["caveat"])};
}

RangeRule ReadRangeRule(Node rule) {
  return {TextsOf(rule["ranges"]),
          rule["least_share"].value_or(0.0),
          rule["largest_batch"].value_or(INT64_MAX),
          rule["needs_eager_launches"].value_or(false),
          rule["rules_out_graphs"].value_or(false),
          TextOf(rule["title"]),
          TextOf(rule["action"])};
}

Engine ReadEngine(const Resource& resource) {
  const toml::table table = toml::parse(resource.content, resource.path);
  const auto pattern = [&](const char* key) { return Pattern(TextOf(table[key])); };
  const auto advice = [&](const char* key) { return TextOf(table["advice"][key]); };
  Engine engine{.id = std::string(Split(resource.path, '/').at(1)),
                .title = TextOf(table["title"]),
                .package = pattern("package"),
                .operators = pattern("operators"),
                .argument_keys = pattern("argument_keys"),
                .step_frames = PatternsOf(table["step_frames"]),
                .prefill_frames = pattern("prefill_frames"),
                .decode_frames = pattern("decode_frames"),
                .speculative_frames = pattern("speculative_frames"),
                .opens_step = pattern("opens_step"),
                .encloses_step = pattern("encloses_step"),
                .whole_graph_is_decode = table["whole_graph_is_decode"].value_or(false),
                .files = PatternsOf(table["files"]),
                .advice = {advice("graphs"), advice("prefill_graphs"), advice("overlap"), advice("stacks"),
                           advice("shapes"), advice("capture"), advice("eager"), advice("note")}};
  if (const toml::array* rules = table["markers"].as_array()) {
    for (const toml::node& rule : *rules) engine.markers.push_back(ReadMarkerRule(Node(rule)));
  }
  if (const toml::array* rules = table["range_rules"].as_array()) {
    for (const toml::node& rule : *rules) engine.range_rules.push_back(ReadRangeRule(Node(rule)));
  }
  return engine;
}

}  // namespace

std::string_view StageName(Stage stage) {
  constexpr std::string_view kNames[] = {"prefill", "decode", "mixed", "other"};
  return kNames[static_cast<int>(stage)];
}

std::optional<Stage> ParseStage(std::string_view name) {
  const std::string lower = Lower(name);
  for (const Stage stage : {Stage::kPrefill, Stage::kDecode, Stage::kMixed, Stage::kOther}) {
    if (lower == StageName(stage)) return stage;
  }
  return lower == "extend" ? std::optional(Stage::kPrefill) : std::nullopt;
}

const std::vector<Engine>& Engines() {
  static const std::vector<Engine> engines = [] {
    std::vector<Engine> all;
    for (const Resource& resource : FindResources("engines/", "/trace.toml")) all.push_back(ReadEngine(resource));
    return all;
  }();
  return engines;
}

const Engine* FindEngine(std::string_view id) {
  for (const Engine& engine : Engines()) {
    if (engine.id == id) return &engine;
  }
  return nullptr;
}

const FrameRules& Frames() {
  static const FrameRules rules = [] {
    const toml::table table = toml::parse(ResourceContent("frames.toml"));
    const auto any = [&](const char* key) { return Pattern(Join(TextsOf(table[key]), "|")); };
    return FrameRules{any("hidden"), any("shared"), any("enclosing_operators"), any("enclosing_modules")};
  }();
  return rules;
}

}  // namespace stepscope::dialect
