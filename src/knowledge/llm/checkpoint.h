#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "knowledge/llm/gguf.h"
#include "knowledge/llm/tensor.h"

// Gathers the tensors of a model from all of its files.
namespace stepscope::llm {

struct Checkpoint {
  std::string source;  // The file or folder that was read.
  bool is_gguf = false;
  // A layer's experts of the same shape and type are one entry, with "#" in place of their number.
  std::vector<Tensor> tensors;
  std::string problem;  // Sentences that say why there are no tensors. A part of a checkpoint is never used.
};

// Returns nothing if the folder has no safetensors files.
std::optional<Checkpoint> ReadSafetensorsFolder(const std::filesystem::path& folder);

// Returns the folder's one GGUF model whose name contains `tag`, or an empty path. Throws InputError if it has several.
std::filesystem::path FindGguf(const std::filesystem::path& folder, const std::string& tag);

struct GgufModel {
  std::string config;  // The text of an equivalent config.json.
  Checkpoint checkpoint;
};
// `file` may be any part of a split model. Throws InputError if the first part cannot be read.
GgufModel ReadGgufModel(const std::filesystem::path& file);

// These write and read the summary that `profile` keeps. schemas/tensors.schema.json describes it.
std::string SummaryOf(const Checkpoint& checkpoint);
Checkpoint ParseSummary(std::string_view text, const std::string& path);

}  // namespace stepscope::llm
