#pragma once

#include <filesystem>
#include <optional>
#include <string>

// Where a model's config is on this machine. Nothing is fetched.
namespace stepscope::llm {

inline constexpr const char* kConfigFile = "config.json";

struct ConfigFiles {
  std::string path;
  std::string config;
  std::string quantization;  // The hf_quant_config.json beside it, which Model Optimizer writes; else empty.
};

// `name` is a JSON file, a model's folder, or a name in the Hugging Face cache. Nothing where it is none of these.
// Throws InputError for a file that cannot be read.
std::optional<ConfigFiles> FindConfig(const std::string& name, const std::string& revision = "");

// Under their usual names. Throws EnvironmentError.
void StoreConfig(const ConfigFiles& files, const std::filesystem::path& folder);

}  // namespace stepscope::llm
