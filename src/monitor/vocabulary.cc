#include "monitor/vocabulary.h"

#include <toml++/toml.h>

#include "base/resources.h"
#include "base/text.h"

namespace stepscope::monitor {
namespace {

// A list of strings, or a single one.
std::vector<std::string> Strings(const toml::node* node) {
  std::vector<std::string> strings;
  if (node && node->is_string()) strings.emplace_back(node->value_or(""));
  if (node && node->is_array()) {
    for (const toml::node& item : *node->as_array()) strings.emplace_back(item.value_or(""));
  }
  return strings;
}

Vocabulary ParseVocabulary(const Resource& file) {
  const toml::table table = toml::parse(file.content, file.path);
  Vocabulary words{.engine = std::string(Split(file.path, '/')[1]),
                   .path = table["path"].value_or(""),
                   .add_flag = table["add_flag"].value_or(""),
                   .enable = table["enable"].value_or(""),
                   .needs_key = table["needs_key"].value_or(false),
                   .health = Strings(table.get("health")),
                   .replica_labels = Strings(table.get("replica_labels")),
                   .breakdown_label = table["breakdown_label"].value_or("")};
  if (const auto advice = table["more_kv_cache"].value<std::string>()) words.more_kv_cache = *advice;
  if (const toml::table* names = table["names"].as_table()) {
    for (const auto& [word, node] : *names) words.names.emplace(word.str(), Strings(&node));
  }
  return words;
}

}  // namespace

const std::vector<Vocabulary>& AllVocabularies() {
  static const std::vector<Vocabulary> all = [] {
    std::vector<Vocabulary> parsed;
    for (const Resource& file : FindResources("engines/", "/metrics.toml")) parsed.push_back(ParseVocabulary(file));
    return parsed;
  }();
  return all;
}

const Vocabulary& VocabularyOf(std::string_view engine) {
  static const Vocabulary unknown{.enable = "Check --metrics-port and --metrics-path."};
  for (const Vocabulary& words : AllVocabularies()) {
    if (words.engine == engine) return words;
  }
  return unknown;
}

}  // namespace stepscope::monitor
