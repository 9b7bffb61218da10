// Reads our TOML files and the user's strictly. A misspelt key or a value of the wrong type throws an InputError that
// gives the file and line.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"

namespace stepscope {

struct TomlFile {
  std::string path;
  std::string_view text;
  // The patterns of a user's file are compiled at once, so that a mistake is reported with its line.
  bool from_user = false;
};

// Gives typed access to one table. A missing key gives an empty value.
class TableReader {
 public:
  // A key and the variable that receives its value. The variable is unchanged if the table lacks the key.
  class Field {
   public:
    template <typename T>
    Field(std::string_view key, T& target)
        : key_(key), read_([key, &target](const TableReader& table) { table.Get(key, target); }) {}

   private:
    friend TableReader;
    std::string_view key_;
    std::function<void(const TableReader&)> read_;
  };

  // Calls `read` with the file's top-level table. A TableReader is valid only during that call.
  static void Parse(const TomlFile& file, const std::function<void(const TableReader&)>& read);

  const TomlFile& file() const { return *file_; }
  std::vector<std::string> Keys() const;
  bool Has(std::string_view key) const;
  // Fails on any other key, because a misspelt key would otherwise silently drop a condition.
  void AllowOnly(const std::vector<std::string_view>& keys) const;
  // Reads these keys, and allows no others. A struct is read by its own `ReadTable(const TableReader&, T&)`.
  void Read(std::initializer_list<Field> fields) const;

  std::string Text(std::string_view key) const;
  std::string RequiredText(std::string_view key) const;
  // Accepts one string or a list of strings.
  std::vector<std::string> Texts(std::string_view key) const;
  // If the value is a list, the pattern matches any of its strings.
  Pattern Expression(std::string_view key, Pattern::Case letter_case) const;
  double PositiveNumber(std::string_view key) const;
  std::int64_t Integer(std::string_view key) const;
  bool Flag(std::string_view key) const;
  TableReader Table(std::string_view key) const;
  // Accepts one table or a list of tables.
  std::vector<TableReader> Tables(std::string_view key) const;

  template <NamedEnum Enum>
  Enum Choice(std::string_view key, std::string_view name) const {
    const std::optional<Enum> value = ParseEnum<Enum>(name);
    if (!value) FailChoice(key, EnumNames<Enum>());
    return *value;
  }

  // Returns "file:line" of the key, or of the table if it lacks the key.
  std::string Place(std::string_view key) const;
  [[noreturn]] void Fail(std::string_view key, std::string_view problem) const;

 private:
  TableReader(const TomlFile& file, const void* table) : file_(&file), table_(table) {}

  Pattern Compile(std::string_view key, std::string expression, Pattern::Case letter_case) const;
  [[noreturn]] void FailChoice(std::string_view key, const std::vector<std::string>& names) const;

  template <typename T>
  void Get(std::string_view key, T& target) const {
    if constexpr (std::is_same_v<T, std::string>) {
      target = Text(key);
    } else if constexpr (std::is_same_v<T, Pattern>) {
      target = Expression(key, Pattern::Case::kSensitive);
    } else if constexpr (std::is_same_v<T, bool>) {
      target = Flag(key);
    } else if constexpr (std::is_integral_v<T>) {
      target = static_cast<T>(Integer(key));
    } else if constexpr (std::is_floating_point_v<T>) {
      target = PositiveNumber(key);
    } else if constexpr (NamedEnum<T>) {
      target = Choice<T>(key, Text(key));
    } else {
      ReadTable(Table(key), target);
    }
  }

  template <typename T>
  void Get(std::string_view key, std::optional<T>& target) const {
    Get(key, target.emplace());
  }

  template <typename T>
  void Get(std::string_view key, std::vector<T>& target) const {
    target.clear();
    if constexpr (std::is_same_v<T, std::string>) {
      target = Texts(key);
    } else if constexpr (std::is_same_v<T, Pattern>) {
      for (std::string& text : Texts(key)) target.push_back(Compile(key, std::move(text), Pattern::Case::kSensitive));
    } else if constexpr (NamedEnum<T>) {
      for (const std::string& name : Texts(key)) target.push_back(Choice<T>(key, name));
    } else {
      for (const TableReader& table : Tables(key)) ReadTable(table, target.emplace_back());
    }
  }

  // Entries that the table does not name keep their values.
  template <typename Key, typename T, typename Less>
  void Get(std::string_view key, std::map<Key, T, Less>& target) const {
    const TableReader table = Table(key);
    for (const std::string& name : table.Keys()) {
      if constexpr (NamedEnum<Key>) {
        table.Get(name, target[table.Choice<Key>(name, name)] = T{});
      } else {
        table.Get(name, target[name] = T{});
      }
    }
  }

  const TomlFile* file_;
  const void* table_;  // This is a toml::table, whose header is too slow to compile to be included here.
};

}  // namespace stepscope
