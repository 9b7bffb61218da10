#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope::timeline {

enum class Role : std::uint8_t {
  kHidden,    // Machinery that is never shown.
  kShared,    // A library's or a wrapper's frame: shown in stacks, but not as a kernel's site.
  kOwn,       // The engine's or the model's own code.
  kModule,    // "nn.Module: Qwen3DecoderLayer_7"
  kOperator,  // "aten::mm"
};

Role RoleOfFrame(std::string_view name);
Role RoleOfOperator(std::string_view name);

struct ModuleInstance {
  std::string_view type;
  int index = -1;  // Counts instances of the type, so it is the layer's number only for the layer's own type.
};
std::optional<ModuleInstance> ParseModule(std::string_view frame);

// "/opt/x/python/sglang/srt/models/qwen2.py(94): forward" is "sglang/srt/models/qwen2.py:94 forward". The line is
// where the function is defined.
std::string Location(std::string_view frame);

}  // namespace stepscope::timeline
