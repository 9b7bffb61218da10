// Any bytes serve as a GGUF file, a safetensors header, an index of shards, and a profile's summary of tensors.
#include <cstdint>
#include <sstream>

#include "base/core/error.h"
#include "knowledge/llm/checkpoint.h"
#include "knowledge/llm/cost.h"
#include "knowledge/llm/safetensors.h"

namespace {

using namespace stepscope;

void CostWith(const std::string& config, llm::Checkpoint checkpoint) {
  const llm::ConfigFiles files{"config", config, "", std::make_shared<llm::Checkpoint>(std::move(checkpoint))};
  llm::CostOfStep(llm::ParseConfig(files), {}, {1, 1}, {});
}

template <typename Read>
void AllowingInputErrors(Read read) {
  try {
    read();
  } catch (const InputError&) {
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  const std::string config =
      R"({"hidden_size": 32, "num_hidden_layers": 1, "num_experts": 2, "num_experts_per_tok": 1})";
  AllowingInputErrors([&] {
    std::istringstream file(bytes);
    const llm::GgufHeader header = llm::ReadGguf(file, "gguf");
    CostWith(llm::ConfigOfGguf(header, "gguf"), {.is_gguf = true, .tensors = header.tensors});
  });
  AllowingInputErrors([&] {
    // The header's size is supplied, so that a change of length does not end the parse at once.
    std::string length(8, '\0');
    for (std::size_t i = 0; i < length.size(); ++i) length[i] = static_cast<char>(size >> (8 * i));
    std::istringstream file(length + bytes);
    CostWith(config, {.tensors = llm::ReadSafetensors(file, "safetensors")});
  });
  AllowingInputErrors([&] { llm::ShardsInIndex(bytes, "index"); });
  CostWith(config, llm::ParseSummary(bytes, "summary"));
  return 0;
}
