#include "base/core/toml_reader.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope {
namespace {

const toml::table& AsTable(const void* table) { return *static_cast<const toml::table*>(table); }

// Returns the node's elements if it is a list, and otherwise the node itself.
std::vector<const toml::node*> OneOrMany(const toml::node* node) {
  if (node == nullptr) return {};
  if (!node->is_array()) return {node};
  std::vector<const toml::node*> nodes;
  for (const toml::node& element : *node->as_array()) nodes.push_back(&element);
  return nodes;
}

}  // namespace

void TableReader::Parse(const TomlFile& file, const std::function<void(const TableReader&)>& read) {
  try {
    const toml::table root = toml::parse(file.text);
    read(TableReader(file, &root));
  } catch (const toml::parse_error& error) {
    throw InputError(
        Printable(fmt::format("{}:{}: not valid TOML: {}", file.path, error.source().begin.line, error.description())));
  }
}

bool TableReader::Has(std::string_view key) const { return AsTable(table_).contains(key); }

std::vector<std::string> TableReader::Keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : AsTable(table_)) keys.emplace_back(key.str());
  return keys;
}

void TableReader::AllowOnly(const std::vector<std::string_view>& keys) const {
  for (const auto& [key, value] : AsTable(table_)) {
    if (std::find(keys.begin(), keys.end(), key.str()) != keys.end()) continue;
    Fail(key.str(), "is not a key here; use " + Join(std::vector<std::string>(keys.begin(), keys.end()), ", "));
  }
}

void TableReader::Read(std::initializer_list<Field> fields) const {
  std::vector<std::string_view> keys;
  for (const Field& field : fields) keys.push_back(field.key_);
  AllowOnly(keys);
  for (const Field& field : fields) {
    if (Has(field.key_)) field.read_(*this);
  }
}

std::string TableReader::Text(std::string_view key) const {
  const toml::node* node = AsTable(table_).get(key);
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
  for (const toml::node* node : OneOrMany(AsTable(table_).get(key))) {
    if (!node->is_string() || node->as_string()->get().empty())
      Fail(key, "must be a string or a list of strings, none empty");
    texts.push_back(node->as_string()->get());
  }
  return texts;
}

Pattern TableReader::Expression(std::string_view key, Pattern::Case letter_case) const {
  return Compile(key, Join(Texts(key), "|"), letter_case);
}

Pattern TableReader::Compile(std::string_view key, std::string expression, Pattern::Case letter_case) const {
  Pattern pattern(std::move(expression), letter_case);
  if (file_->from_user && !pattern.Error().empty()) Fail(key, "is not a valid RE2 expression: " + pattern.Error());
  return pattern;
}

double TableReader::PositiveNumber(std::string_view key) const {
  const toml::node* node = AsTable(table_).get(key);
  if (node == nullptr) return 0;
  const double number = node->is_number() ? node->value_or(0.0) : 0;
  if (!(number > 0 && number < 1e9)) Fail(key, "must be a number above 0 and below 1e9");
  return number;
}

std::int64_t TableReader::Integer(std::string_view key) const {
  const toml::node* node = AsTable(table_).get(key);
  if (node == nullptr) return 0;
  const std::int64_t number = node->is_integer() ? node->as_integer()->get() : -1;
  if (number < 0 || number > INT32_MAX) Fail(key, "must be a whole number from 0 to 2147483647");
  return number;
}

bool TableReader::Flag(std::string_view key) const {
  const toml::node* node = AsTable(table_).get(key);
  if (node != nullptr && !node->is_boolean()) Fail(key, "must be true or false");
  return node != nullptr && node->as_boolean()->get();
}

TableReader TableReader::Table(std::string_view key) const {
  const toml::table* table = AsTable(table_).get_as<toml::table>(key);
  if (table == nullptr) Fail(key, "must be a table");
  return {*file_, table};
}

std::vector<TableReader> TableReader::Tables(std::string_view key) const {
  std::vector<TableReader> tables;
  for (const toml::node* node : OneOrMany(AsTable(table_).get(key))) {
    if (!node->is_table()) Fail(key, "must be a table or a list of tables");
    tables.push_back({*file_, node->as_table()});
  }
  return tables;
}

std::string TableReader::Place(std::string_view key) const {
  const toml::node* node = AsTable(table_).get(key);
  return fmt::format("{}:{}", file_->path, (node != nullptr ? node->source() : AsTable(table_).source()).begin.line);
}

void TableReader::FailChoice(std::string_view key, const std::vector<std::string>& names) const {
  Fail(key, "must be one of " + Join(names, ", "));
}

void TableReader::Fail(std::string_view key, std::string_view problem) const {
  throw InputError(Printable(fmt::format("{}: `{}` {}", Place(key), key, problem)));
}

}  // namespace stepscope
