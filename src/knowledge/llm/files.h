#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

// Finds a model's config and checkpoint on this machine. Nothing is downloaded.
namespace stepscope::llm {

inline constexpr const char* kConfigFile = "config.json";
// The summary of a checkpoint's headers, which stands in for the checkpoint in a profile's folder.
inline constexpr const char* kTensorsFile = "model_tensors.json";

struct Checkpoint;

struct ConfigFiles {
  std::string path;
  std::string config;
  std::string quantization;  // The content of Model Optimizer's hf_quant_config.json beside it, or empty.
  std::shared_ptr<const Checkpoint> checkpoint;  // Null if neither the weights nor their summary is there.
};

// `name` is a JSON, safetensors or GGUF file, a model's folder, or a name in the Hugging Face cache. Returns nothing if
// it is none of these. Throws InputError if a file cannot be read.
std::optional<ConfigFiles> FindConfig(const std::string& name, const std::string& revision = "");

// Writes the files into `folder` under their standard names. Throws EnvironmentError.
void StoreConfig(const ConfigFiles& files, const std::filesystem::path& folder);

}  // namespace stepscope::llm
