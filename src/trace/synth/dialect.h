// How each engine and vendor spells things. SGLang's and vLLM's spellings follow public traces. For the other engines
// only markers, file names and the names of step functions are theirs; the rest is made up in their style.
#pragma once

#include <string>
#include <string_view>

#include "trace/synth/options.h"

namespace stepscope::synth {

// Python frames, below the package's root. An empty one is not entered.
struct Dialect {
  std::string_view id, root;
  std::string_view loop, serial_loop;  // With and without run_ahead.
  std::string_view schedule, step, prepare, runner, prefill, decode, replay, draft, sample, result;
  std::string_view models, layers;  // Folders.
  std::string_view attention_class, attention_backend, linear_wrapper, distributed;
  std::string_view operators;  // The namespace of its own operators.

  std::string Frame(std::string_view frame) const;
  std::string ModelFrame(std::string_view frame) const;
  std::string LayerFrame(std::string_view frame) const;
  std::string Operator(std::string_view name) const;
};
const Dialect& DialectOf(Engine engine);

std::string TraceFileName(const Options& options, int rank);
inline constexpr std::string_view kModelName = "synthetic/Qwen3-like";
std::string ServerArgs(const Options& options);
// Its config.json.
std::string ModelConfig(const Options& options);

// "cuda" or "hip", then `call`.
std::string RuntimeCall(const Options& options, std::string_view call);

}  // namespace stepscope::synth
