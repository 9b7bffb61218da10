#include "inputs/server_arguments.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/text.h"

namespace stepscope::inputs {
namespace {

constexpr std::uintmax_t kLargestFile = 16 << 20;
constexpr int kDeepestKey = 16;

bool IsLeftOut(const std::string& key) {
  static const dialect::Pattern kSecret(
      "(?i)api.?key|secret|password|credential|authorization|(^|_)(hf|auth|access)_token$");
  return kSecret.Matches(key) || key == "internal_states" || key == "system_env";
}

void Flatten(const Json& object, const std::string& prefix, std::map<std::string, std::string>& values) {
  for (const auto& [key, value] : object.items()) {
    if (IsLeftOut(key)) continue;
    if (value.is_object()) {
      Flatten(value, prefix + key + '.', values);
    } else {
      values[prefix + key] = value.is_string() ? value.get<std::string>() : DumpJson(value, -1);
    }
  }
}

}  // namespace

std::string ServerArguments::Value(const std::string& key) const {
  const auto found = values.find(key);
  return found == values.end() || found->second == "null" ? "" : found->second;
}

ServerArguments ReadServerArguments(const std::filesystem::path& path, Warnings& warnings) {
  ServerArguments arguments;
  Json json;
  try {
    const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth < kDeepestKey; };
    std::string text = std::filesystem::file_size(path) <= kLargestFile ? ReadFile(path) : "";
    // Python writes these, and JSON has no word for them.
    for (const std::string_view word : {": Infinity", ": -Infinity", ": NaN"}) {
      for (std::size_t at = 0; (at = text.find(word, at)) != text.npos;)
        text.replace(at, word.size(), fmt::format("{:{}}", ": null", word.size()));
    }
    json = Json::parse(text, shallow, false);
  } catch (const std::runtime_error&) {
    json = nullptr;
  }
  if (!json.is_object()) {
    warnings.push_back({"unreadable_file", path.string() + " is not a readable JSON object, and was ignored."});
    return arguments;
  }
  Flatten(json, "", arguments.values);
  for (const char* key : {"model_path", "server_args.model_path", "server_args.model", "model",
                          "vllm_config.model_config.model", "served_model_name"}) {
    if (arguments.model.empty()) arguments.model = arguments.Value(key);
  }
  for (const dialect::Engine& engine : dialect::Engines()) {
    const auto tells = [&](const auto& entry) { return engine.argument_keys.Matches(entry.first); };
    if (std::any_of(arguments.values.begin(), arguments.values.end(), tells)) arguments.engine = &engine;
  }
  if (const dialect::Engine* stated = dialect::FindEngine(arguments.Value("engine"))) arguments.engine = stated;
  return arguments;
}

}  // namespace stepscope::inputs
