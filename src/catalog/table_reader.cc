#include "catalog/table_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stepscope::catalog {
namespace {

// The node's elements where it is a list, else the node itself.
std::vector<const toml::node*> OneOrMany(const toml::node* node) {
  if (node == nullptr) return {};
  if (!node->is_array()) return {node};
  std::vector<const toml::node*> nodes;
  for (const toml::node& element : *node->as_array()) nodes.push_back(&element);
  return nodes;
}

}  // namespace

std::vector<std::string> TableReader::Keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : *table_) keys.emplace_back(key.str());
  return keys;
}

void TableReader::AllowOnly(std::initializer_list<std::string_view> keys) const {
  for (const auto& [key, value] : *table_) {
    if (std::find(keys.begin(), keys.end(), key.str()) != keys.end()) continue;
    Fail(key.str(), "is not a key here; use " + Join(std::vector<std::string>(keys.begin(), keys.end()), ", "));
  }
}

std::string TableReader::Text(std::string_view key) const {
  const toml::node* node = table_->get(key);
  if (node == nullptr) return "";
  if (!node->is_string()) Fail(key, "must be a string");
  return node->as_string()->get();
}

std::string TableReader::RequiredText(std::string_view key) const {
  std::string text = Text(key);
  if (text.empty()) Fail(key, "is missing or empty");
  return text;
}

std::vector<std::string> TableReader::Texts(std::string_view key) const {
  std::vector<std::string> texts;
  for (const toml::node* node : OneOrMany(table_->get(key))) {
    if (!node->is_string() || node->as_string()->get().empty())
      Fail(key, "must be a string or a list of strings, none empty");
    texts.push_back(node->as_string()->get());
  }
  return texts;
}

Pattern TableReader::Expression(std::string_view key) const {
  const std::vector<std::string> alternatives = Texts(key);
  if (alternatives.empty()) return {};
  Pattern pattern(Join(alternatives, "|"));
  if (file_->from_user && !pattern.Error().empty()) Fail(key, "is not a valid RE2 expression: " + pattern.Error());
  return pattern;
}

double TableReader::PositiveNumber(std::string_view key) const {
  const toml::node* node = table_->get(key);
  if (node == nullptr) return 0;
  const double number = node->is_number() ? node->value_or(0.0) : 0;
  if (!(number > 0 && number < 1e9)) Fail(key, "must be a number above 0 and below 1e9");
  return number;
}

bool TableReader::Flag(std::string_view key) const {
  const toml::node* node = table_->get(key);
  if (node != nullptr && !node->is_boolean()) Fail(key, "must be true or false");
  return node != nullptr && node->as_boolean()->get();
}

std::vector<TableReader> TableReader::Tables(std::string_view key) const {
  std::vector<TableReader> tables;
  for (const toml::node* node : OneOrMany(table_->get(key))) {
    if (!node->is_table()) Fail(key, "must be a table or a list of tables");
    tables.emplace_back(*file_, *node->as_table());
  }
  return tables;
}

std::string TableReader::Place(std::string_view key) const {
  const toml::node* node = table_->get(key);
  return fmt::format("{}:{}", file_->path, (node != nullptr ? node->source() : table_->source()).begin.line);
}

void TableReader::Fail(std::string_view key, std::string_view problem) const {
  throw InputError(Printable(fmt::format("{}: `{}` {}", Place(key), key, problem)));
}

}  // namespace stepscope::catalog
