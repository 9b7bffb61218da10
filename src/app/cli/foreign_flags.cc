#include "app/cli/foreign_flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/core/error.h"
#include "base/core/resources.h"
#include "base/core/toml_reader.h"

namespace stepscope::cli {
namespace {

struct ForeignGroup {
  std::vector<std::string> switches, options, values;
  std::string text;
};

void ReadTable(const TableReader& table, ForeignGroup& group) {
  table.Read(
      {{"switches", group.switches}, {"options", group.options}, {"values", group.values}, {"text", group.text}});
}

struct ForeignFlags {
  std::vector<std::string> of_vllm;
  std::vector<ForeignGroup> ignored, refused;
  FlagSpellings spellings;
};

const ForeignFlags& Foreign() {
  static const ForeignFlags flags = [] {
    ForeignFlags read;
    TableReader::Parse({"client_flags.toml", ResourceContent("client_flags.toml")}, [&](const TableReader& table) {
      table.Read({{"of_vllm", read.of_vllm},
                  {"ignored", read.ignored},
                  {"refused", read.refused},
                  {"aliases", read.spellings.aliases},
                  {"clients", read.spellings.clients},
                  {"dotted", read.spellings.dotted}});
    });
    return read;
  }();
  return flags;
}

void AddHidden(CLI::App& app, const ForeignGroup& group, const std::function<void(const std::string&)>& given) {
  for (const std::string& name : group.switches) app.add_flag_callback(name, [=] { given(name); })->group("");
  for (const std::string& name : group.options) {
    app.add_option_function<std::vector<std::string>>(name, [=](const auto&) { given(name); })
        ->expected(0, CLI::detail::expected_max_vector_size)
        ->group("");
  }
}

}  // namespace

void AddForeignFlags(CLI::App& app, Warnings& warnings) {
  for (const ForeignGroup& group : Foreign().ignored) {
    AddHidden(app, group, [&group, &warnings](const std::string& name) {
      if (!group.text.empty())
        warnings.push_back({"unused_flag", fmt::format("{} does nothing here: {}", name, group.text)});
    });
  }
  for (const ForeignGroup& group : Foreign().refused) {
    AddHidden(app, group, [&group](const std::string& name) {
      throw InputError(fmt::format("{} is not supported: {}", name, group.text));
    });
  }
}

CLI::Validator RefuseForeignValue() {
  const auto check = [](const std::string& value) {
    for (const ForeignGroup& group : Foreign().refused) {
      if (std::ranges::count(group.values, value) > 0)
        throw InputError(fmt::format("{} is not supported: {}", value, group.text));
    }
    return std::string();
  };
  return {check, ""};
}

const FlagSpellings& ClientSpellings() { return Foreign().spellings; }

bool UsesFlagOfVllm(const CLI::App& app) {
  return std::ranges::any_of(Foreign().of_vllm, [&](const std::string& name) { return app.count(name) > 0; });
}

}  // namespace stepscope::cli
