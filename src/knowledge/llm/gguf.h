#pragma once

#include <istream>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/llm/tensor.h"

// Reads the header of a GGUF file, which holds both a model's sizes and its tensors' shapes.
namespace stepscope::llm {

struct GgufHeader {
  std::string architecture;
  // The keys that hold a number or a list. A list, such as one with a size for each layer, has no value here.
  std::map<std::string, std::optional<double>> numbers;
  std::vector<Tensor> tensors;
  std::string unknown_type;  // If a tensor's type is newer than our table, this is its number, and its bytes are 0.
};

// Reads versions 2 and 3, and nothing beyond the header. Throws an InputError that names `path`.
GgufHeader ReadGguf(std::istream& file, const std::string& path);

// Returns the text of a config.json that describes the same model. Throws InputError if it is no language model.
std::string ConfigOfGguf(const GgufHeader& header, const std::string& path);

// Returns the bytes for each number in a quantised type such as "q8_0", or nothing for any other name.
std::optional<double> BytesOfGgufType(std::string_view name);

}  // namespace stepscope::llm
