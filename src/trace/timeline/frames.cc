#include "trace/timeline/frames.h"

#include <fmt/core.h>

#include "base/core/numbers.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/frame_rules.h"
#include "knowledge/engines/trace_traits.h"

namespace stepscope::timeline {
namespace {

std::string_view WithinPackage(std::string_view path) {
  constexpr std::string_view kPackages = "-packages/";
  if (const std::size_t at = path.rfind(kPackages); at != path.npos) return path.substr(at + kPackages.size());
  if (!path.starts_with('/')) return path;
  // A checkout often has the same name as its package, so the last folder with that name is the package.
  for (std::size_t at = path.rfind('/'); at > 0 && at != path.npos;) {
    const std::size_t end = at;
    at = path.rfind('/', at - 1);
    for (const engines::Engine& engine : engines::AllEngines()) {
      if (engine.trace.package.FoundIn(path.substr(at, end + 1 - at))) return path.substr(at + 1);
    }
  }
  return path;
}

}  // namespace

std::optional<ModuleInstance> ParseModule(std::string_view frame) {
  constexpr std::string_view kPrefix = "nn.Module: ";
  if (!frame.starts_with(kPrefix)) return std::nullopt;
  ModuleInstance module{frame.substr(kPrefix.size())};
  const std::size_t bar = module.type.rfind('_');
  if (bar == frame.npos) return module;
  const std::string_view digits = module.type.substr(bar + 1);
  const std::optional<int> index = ParseNumber<int>(digits);
  if (index) module.index = *index;
  if (index || digits.empty()) module.type = module.type.substr(0, bar);
  return module;
}

FrameKind KindOfFrame(std::string_view name) {
  const engines::FrameRules& rules = engines::Frames();
  if (const auto module = ParseModule(name)) {
    return rules.enclosing_modules.FoundIn(module->type) ? FrameKind::kHidden : FrameKind::kModule;
  }
  if (name.empty() || rules.hidden.FoundIn(name)) return FrameKind::kHidden;
  return rules.shared.FoundIn(name) ? FrameKind::kShared : FrameKind::kOwn;
}

FrameKind KindOfOperator(std::string_view name) {
  return engines::Frames().enclosing_operators.FoundIn(name) ? FrameKind::kHidden : FrameKind::kOperator;
}

std::string Location(std::string_view frame) {
  const std::size_t close = frame.rfind("): ");
  const std::size_t open = frame.rfind('(', close);
  if (close == frame.npos || open == frame.npos) return std::string(frame);
  return fmt::format("{}:{} {}", WithinPackage(frame.substr(0, open)), frame.substr(open + 1, close - open - 1),
                     frame.substr(close + 3));
}

}  // namespace stepscope::timeline
