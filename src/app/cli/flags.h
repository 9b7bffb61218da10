#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "app/cli/client_flags.h"
#include "base/core/enum_names.h"

// Helpers that define a flag together with other tools' spellings of it, which are in resources/client_flags.toml.
// Every flag's description is in resources/help.toml.
namespace stepscope::cli {

inline constexpr int kMaxCount = 10'000'000;
inline constexpr double kMaxSeconds = 1e6;

// Unlike CLI::Range, this refuses "nan".
CLI::Validator Between(double min, double max);

// Shows the choices in help and completion, for a flag whose value is checked elsewhere.
CLI::Validator ListChoices(const std::vector<std::string>& choices);

template <typename T>
CLI::Option* AddOption(CLI::App& app, const std::string& names, T& value) {
  return app.add_option(WithAliases(names), value);
}

inline CLI::Option* AddFlag(CLI::App& app, const std::string& names, bool& value) {
  return app.add_flag(WithAliases(names), value);
}

// The value stays empty unless the flag or its negation is given.
inline CLI::Option* AddFlag(CLI::App& app, const std::string& names, std::optional<bool>& value) {
  return app.add_flag_function(WithAliases(names), [&value](std::int64_t count) { value = count > 0; });
}

// Help shows the present value as the default, unless that is an empty optional or a plain 0, which means "not set".
template <typename T>
CLI::Option* AddNumber(CLI::App& app, const std::string& names, T& value, double min, double max = kMaxCount) {
  CLI::Option* option = AddOption(app, names, value)->check(Between(min, max));
  if constexpr (std::is_arithmetic_v<T>) {
    if (value > 0) option->capture_default_str();
  } else if (value) {
    option->default_str(CLI::detail::to_string(*value));
  }
  return option;
}

template <typename T>
CLI::Option* AddSeconds(CLI::App& app, const std::string& names, T& value, double min = 0.001,
                        double max = kMaxSeconds) {
  return AddNumber(app, names, value, min, max)->type_name("SECONDS");
}

// `value` is an Enum or an optional one.
template <NamedEnum Enum, typename T>
CLI::Option* AddChoice(CLI::App& app, const std::string& names, T& value) {
  const auto set = [&value](const std::string& name) {
    const Enum choice = ParseEnum<Enum>(name).value();
    value = choice;
  };
  return app.add_option_function<std::string>(WithAliases(names), set)->check(CLI::IsMember(EnumNames<Enum>()));
}

}  // namespace stepscope::cli
