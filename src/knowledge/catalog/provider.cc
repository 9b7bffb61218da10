#include "knowledge/catalog/provider.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/core/text.h"
#include "knowledge/engines/engine.h"

namespace stepscope::catalog {
namespace {

std::string_view DisplayName(std::string_view id) {
  static constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"flashinfer", "FlashInfer"}, {"aiter", "AITER"}, {"pytorch", "PyTorch"}, {"nvidia", "NVIDIA"}, {"amd", "AMD"}};
  if (const engines::Engine* engine = engines::FindEngine(id)) return engine->name;
  for (const auto& [key, name] : kNames) {
    if (key == id) return name;
  }
  return id;
}

bool IsLibrary(std::string_view id) { return id == "flashinfer" || id == "aiter" || id == "pytorch"; }

bool RunsOn(const Provider& provider, std::string_view vendor) {
  return provider.vendor.empty() || vendor.empty() || provider.vendor == vendor;
}

// The first entry that applies. Where the vendor is not known, one for each vendor, saying which.
template <typename Predicate>
std::string Ways(const std::vector<Provider>& providers, std::string_view vendor, Predicate applies) {
  std::vector<std::string> ways;
  std::vector<std::string_view> vendors;
  for (const Provider& provider : providers) {
    if (!applies(provider) || !RunsOn(provider, vendor)) continue;
    if (!vendor.empty() || provider.vendor.empty()) return provider.how;
    if (std::find(vendors.begin(), vendors.end(), provider.vendor) != vendors.end()) continue;
    vendors.emplace_back(provider.vendor);
    ways.push_back(fmt::format("{} ({} only)", provider.how, DisplayName(provider.vendor)));
  }
  return Join(ways, ". ");
}

}  // namespace

std::string ProviderAdvice(const std::vector<Provider>& providers, std::string_view engine, std::string_view vendor) {
  const std::string own = Ways(providers, vendor, [&](const Provider& provider) { return provider.engine == engine; });
  if (!own.empty()) return own + ".";
  const std::string library =
      Ways(providers, vendor, [](const Provider& provider) { return IsLibrary(provider.engine); });
  if (engine.empty() && !library.empty()) return library + ".";
  const std::string place = vendor.empty() ? "" : fmt::format(" on {}", DisplayName(vendor));
  const std::string others = ProviderNames(providers, vendor);
  if (engine.empty()) {
    if (others.empty()) return fmt::format("No ready-made form is known{}.", place);
    return fmt::format("Available in {}; the engine of this trace is not known.", others);
  }
  const std::string none = fmt::format("No switch for this is known in {}{}", DisplayName(engine), place);
  if (!library.empty()) return fmt::format("{}. {}.", none, library);
  return others.empty() ? none + "." : fmt::format("{} (it exists in {}).", none, others);
}

bool EngineProvides(const std::vector<Provider>& providers, std::string_view engine, std::string_view vendor) {
  return std::any_of(providers.begin(), providers.end(),
                     [&](const Provider& provider) { return provider.engine == engine && RunsOn(provider, vendor); });
}

std::string ProviderNames(const std::vector<Provider>& providers, std::string_view vendor) {
  std::vector<std::string> names;
  for (const Provider& provider : providers) {
    const std::string_view name = DisplayName(provider.engine);
    if (RunsOn(provider, vendor) && std::find(names.begin(), names.end(), name) == names.end())
      names.emplace_back(name);
  }
  return Join(names, ", ");
}

}  // namespace stepscope::catalog
