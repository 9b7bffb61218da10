#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/core/warning.h"
#include "knowledge/engines/engine.h"

namespace stepscope::runs {

inline constexpr const char* kServerArgumentsFile = "server_args.json";

// From server_args.json.
struct ServerArguments {
  // Nested keys are joined with dots; strings stand without quotes, other values as JSON. Keys and tokens are left
  // out, as are figures of the server's state.
  std::map<std::string, std::string> values;
  std::string model;
  const engines::Engine* engine = nullptr;

  // Empty where there is none.
  std::string Value(const std::string& key) const;
  // One of the settings of a server.toml, under any engine's key and at any depth. Empty where there is none.
  std::string Setting(std::string_view name) const;
};

// An unreadable file gives a warning and no arguments.
ServerArguments ReadServerArguments(const std::filesystem::path& path, Warnings& warnings);

}  // namespace stepscope::runs
