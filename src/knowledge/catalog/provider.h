#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stepscope::catalog {

// Who offers the fused or overlapped form of a family.
struct Provider {
  std::string engine;  // An engine's id, or a library that any engine can call: flashinfer, aiter, pytorch.
  std::string how;     // Its flag or code path, as a sentence without the full stop.
  std::string vendor;  // "nvidia" or "amd"; empty for both.
  bool small_batches_only = false;
};

// One sentence for a user of `engine` on `vendor` ("nvidia", "amd"); either may be empty for "not known". It gives
// that engine's own way, else a library's kernel, and never another engine's flag or another vendor's kernel.
std::string ProviderAdvice(const std::vector<Provider>& providers, std::string_view engine, std::string_view vendor);

// Whether that sentence gives a way of the engine's own.
bool EngineProvides(const std::vector<Provider>& providers, std::string_view engine, std::string_view vendor);

// "SGLang, vLLM, FlashInfer": those who offer it on `vendor`.
std::string ProviderNames(const std::vector<Provider>& providers, std::string_view vendor);

}  // namespace stepscope::catalog
