#pragma once

#include <istream>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/llm/tensor.h"

// Reads the headers of safetensors files. Each function throws an InputError that names `path`.
namespace stepscope::llm {

// This is the format's own limit on a header. It is applied to an index too.
inline constexpr std::size_t kMaxSafetensorsHeader = 100'000'000;

// Reads nothing beyond the header.
std::vector<Tensor> ReadSafetensors(std::istream& file, const std::string& path);

// Returns the names of the files that a *.safetensors.index.json lists. None leads out of the index's folder.
std::set<std::string> ShardsInIndex(std::string_view index, const std::string& path);

}  // namespace stepscope::llm
