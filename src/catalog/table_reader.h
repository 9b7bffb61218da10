#pragma once

#include <toml++/toml.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "catalog/entries.h"

namespace stepscope::catalog {

// Typed access to one table of a catalogue file. A missing key gives an empty value; a value of the wrong type
// throws InputError with its file and line.
class TableReader {
 public:
  TableReader(const CatalogFile& file, const toml::table& table) : file_(&file), table_(&table) {}

  const CatalogFile& file() const { return *file_; }
  std::vector<std::string> Keys() const;
  // A misspelt key would otherwise drop a condition in silence.
  void AllowOnly(std::initializer_list<std::string_view> keys) const;

  std::string Text(std::string_view key) const;
  std::string RequiredText(std::string_view key) const;
  // One string or a list of them.
  std::vector<std::string> Texts(std::string_view key) const;
  // The strings of a list are alternatives.
  Pattern Expression(std::string_view key) const;
  double PositiveNumber(std::string_view key) const;
  bool Flag(std::string_view key) const;
  // One table or a list of them.
  std::vector<TableReader> Tables(std::string_view key) const;

  // "file:line" of the key, or of the table where it lacks the key.
  std::string Place(std::string_view key) const;
  [[noreturn]] void Fail(std::string_view key, std::string_view problem) const;

 private:
  const CatalogFile* file_;
  const toml::table* table_;
};

}  // namespace stepscope::catalog
