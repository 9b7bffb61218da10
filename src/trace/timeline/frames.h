#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope::timeline {

// What a Python frame or an operator is, by the patterns in resources/frames.toml.
enum class FrameKind : std::uint8_t {
  kHidden,    // Interpreter and framework machinery, which is never shown.
  kShared,    // A library or wrapper frame. It is shown in stacks, but is a kernel's site only as a last resort.
  kOwn,       // The engine's or the model's own code.
  kModule,    // "nn.Module: Qwen3DecoderLayer_7"
  kOperator,  // "aten::mm"
};

FrameKind KindOfFrame(std::string_view name);
FrameKind KindOfOperator(std::string_view name);

struct ModuleInstance {
  std::string_view type;
  int index = -1;  // It counts instances of the type, so it is a layer number only for the layer's own type.
};
std::optional<ModuleInstance> ParseModule(std::string_view frame);

// Converts "/opt/x/python/sglang/srt/models/qwen2.py(94): forward" to "sglang/srt/models/qwen2.py:94 forward". The line
// is that of the function's definition.
std::string Location(std::string_view frame);

}  // namespace stepscope::timeline
