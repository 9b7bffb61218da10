// The names that each engine and vendor gives to frames, operators and files. SGLang's and vLLM's follow public traces.
// For the other engines, only markers, file names and step functions are real, and the rest is made up in their style.
#pragma once

#include <string>
#include <string_view>

#include "trace/synth/options.h"

namespace stepscope::synth {

// Most members are Python frames, with paths relative to `root`. An empty frame is left out of the trace.
struct Dialect {
  std::string_view id, root;
  std::string_view loop, serial_loop;  // With and without run_ahead.
  std::string_view schedule, step, prepare, runner, prefill, decode, replay, draft, sample, result;
  std::string_view models, layers;  // Folders.
  std::string_view attention_class, attention_backend, linear_wrapper, distributed;
  std::string_view operators;  // The namespace of the engine's own operators.

  std::string Frame(std::string_view frame) const;
  std::string ModelFrame(std::string_view frame) const;
  std::string LayerFrame(std::string_view frame) const;
  std::string Operator(std::string_view name) const;
};
const Dialect& DialectOf(Engine engine);

std::string TraceFileName(const Options& options, int rank);
inline constexpr std::string_view kModelName = "synthetic/Qwen3-like";
std::string ServerArgs(const Options& options);
// Returns the text of the model's config.json.
std::string ModelConfig(const Options& options);

// Returns `call` with the prefix "cuda" or "hip".
std::string RuntimeCall(const Options& options, std::string_view call);

}  // namespace stepscope::synth
