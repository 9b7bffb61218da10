// Maps an enum's values to their names in JSON, flags and resources. Each enum lists them once, beside its definition:
//
//   enum class Level { kInfo, kError };
//   constexpr auto NamesOf(Level) {
//     using enum Level;
//     return std::to_array<Named<Level>>({{kInfo, "info"}, {kError, "error"}});
//   }
#pragma once

#include <array>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

template <typename Enum>
struct Named {
  Enum value;
  std::string_view name;
};

template <typename Enum>
concept NamedEnum = std::is_enum_v<Enum> && requires(Enum value) { NamesOf(value); };

template <NamedEnum Enum>
inline constexpr auto kNamesOf = NamesOf(Enum{});

template <NamedEnum Enum>
constexpr std::string_view EnumName(Enum value) {
  for (const Named<Enum>& named : kNamesOf<Enum>) {
    if (named.value == value) return named.name;
  }
  throw std::logic_error("an enum's value has no name");
}

template <NamedEnum Enum>
constexpr std::optional<Enum> ParseEnum(std::string_view name) {
  for (const Named<Enum>& named : kNamesOf<Enum>) {
    if (named.name == name) return named.value;
  }
  return std::nullopt;
}

template <NamedEnum Enum>
std::vector<std::string> EnumNames() {
  std::vector<std::string> names;
  names.reserve(kNamesOf<Enum>.size());
  for (const Named<Enum>& named : kNamesOf<Enum>) names.emplace_back(named.name);
  return names;
}

}  // namespace stepscope
