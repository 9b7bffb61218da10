#include "app/cli/client_flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/core/error.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::cli {

void ReadTable(const TableReader& table, UnsupportedFlags& flags) {
  table.Read(
      {{"switches", flags.switches}, {"options", flags.options}, {"values", flags.values}, {"text", flags.text}});
}

namespace {

void AddHidden(CLI::App& app, const UnsupportedFlags& flags, const std::function<void(const std::string&)>& on_use) {
  for (const std::string& name : flags.switches) app.add_flag_callback(name, [=] { on_use(name); })->group("");
  for (const std::string& name : flags.options) {
    app.add_option_function<std::vector<std::string>>(name, [=](const auto&) { on_use(name); })
        ->expected(0, CLI::detail::expected_max_vector_size)
        ->group("");
  }
}

[[noreturn]] void Refuse(const std::string& word, const UnsupportedFlags& flags) {
  throw InputError(fmt::format("{} is not supported: {}", word, flags.text));
}

}  // namespace

const ClientFlags& KnownClientFlags() {
  static const ClientFlags flags = [] {
    ClientFlags read;
    TableReader::Parse({"client_flags.toml", ResourceContent("client_flags.toml")}, [&](const TableReader& table) {
      table.Read({{"vllm_only", read.vllm_only},
                  {"ignored", read.ignored},
                  {"refused", read.refused},
                  {"aliases", read.aliases},
                  {"clients", read.clients},
                  {"dotted", read.dotted}});
    });
    return read;
  }();
  return flags;
}

std::string WithAliases(const std::string& names) {
  const auto& aliases = KnownClientFlags().aliases;
  const auto found = aliases.find(names.substr(0, names.find(',')));
  return found == aliases.end() ? names : names + "," + Join(found->second, ",");
}

void AddUnsupportedFlags(CLI::App& app, Warnings& warnings) {
  for (const UnsupportedFlags& flags : KnownClientFlags().ignored) {
    AddHidden(app, flags, [&flags, &warnings](const std::string& name) {
      if (!flags.text.empty())
        warnings.push_back({"unused_flag", fmt::format("{} does nothing here: {}", name, flags.text)});
    });
  }
  for (const UnsupportedFlags& flags : KnownClientFlags().refused)
    AddHidden(app, flags, [&flags](const std::string& name) { Refuse(name, flags); });
}

CLI::Validator RefuseUnsupportedValue() {
  const auto check = [](const std::string& value) {
    for (const UnsupportedFlags& flags : KnownClientFlags().refused) {
      if (std::ranges::count(flags.values, value) > 0) Refuse(value, flags);
    }
    return std::string();
  };
  return {check, ""};
}

}  // namespace stepscope::cli
