#include "knowledge/catalog/provider.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/core/text.h"
#include "knowledge/engines/engine.h"

namespace stepscope::catalog {
namespace {

std::string_view DisplayName(std::string_view id) {
  static constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"flashinfer", "FlashInfer"}, {"aiter", "AITER"}, {"pytorch", "PyTorch"},
      {"nvidia", "NVIDIA"},         {"amd", "AMD"},     {"intel", "Intel"}};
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

bool Is(const Situation& situation, std::string_view setting, bool on) {
  const auto found = situation.settings.find(setting);
  return found != situation.settings.end() && found->second == on;
}

bool Fits(const Provider& provider, const Situation& situation) {
  const auto allows = [](const Pattern& pattern, std::string_view value) {
    return pattern.empty() || value.empty() || pattern.FoundIn(value);
  };
  return RunsOn(provider, situation.vendor) && allows(provider.models, situation.model) &&
         allows(provider.compute, situation.compute);
}

bool IsTooLarge(const Provider& provider, const Situation& situation) {
  if (provider.most_tokens > 0 && situation.tokens) return *situation.tokens > provider.most_tokens;
  return provider.small_batches_only && situation.large_batch;
}

Advice Blocked(const Provider& provider, const Situation& situation) {
  const bool on = Is(situation, provider.setting, true);
  if (provider.limit.empty()) {
    return {Advice::Kind::kBlocked, on ? "It is on already, and does not cover these kernels."
                                       : "The engine fuses these only in small batches, and these batches are large."};
  }
  const bool capped = provider.most_tokens > 0 && situation.tokens > provider.most_tokens;
  return {Advice::Kind::kBlocked,
          fmt::format("{}{}{}.",
                      !on                           ? ""
                      : IsLibrary(provider.setting) ? fmt::format("{} is on already. ", DisplayName(provider.setting))
                                                    : "It is on already. ",
                      provider.limit, capped ? fmt::format(", and these have {}", *situation.tokens) : "")};
}

// Why a setting that it needs cannot be had; else empty.
std::string Obstacle(const Provider& provider, const Situation& situation) {
  for (const engines::RemedyKind need : provider.needs) {
    const engines::Remedy* remedy = engines::FindRemedy(engines::FindEngine(situation.engine), need);
    if (remedy == nullptr || Is(situation, EnumName(need), true) || Is(situation, remedy->unless.setting, false))
      continue;
    if (Is(situation, remedy->unless.setting, true) || remedy->unless.models.FoundIn(situation.model))
      return remedy->unless.text;
  }
  return "";
}

Advice Offered(const Provider& provider, const Situation& situation) {
  Advice advice{Advice::Kind::kOwn};
  const auto add = [&](const std::string& text, const engines::Change& change) {
    advice.text += advice.text.empty() ? text : " " + text;
    advice.change.flags.insert(advice.change.flags.end(), change.flags.begin(), change.flags.end());
    advice.change.remove.insert(advice.change.remove.end(), change.remove.begin(), change.remove.end());
    advice.change.env.insert(change.env.begin(), change.env.end());
  };
  std::string doubt;
  for (const engines::RemedyKind need : provider.needs) {
    const engines::Remedy* remedy = engines::FindRemedy(engines::FindEngine(situation.engine), need);
    if (remedy == nullptr || Is(situation, EnumName(need), true)) continue;
    if (!Is(situation, EnumName(need), false) && !remedy->if_not_known.empty()) doubt += " " + remedy->if_not_known;
    // A flag is to be dropped only where it is known to be there.
    if (remedy->change.remove.empty() || Is(situation, EnumName(need), false)) add(remedy->text, remedy->change);
  }
  add(provider.how + "." + doubt, provider.change);
  return advice;
}

// The first entry that applies. Where the vendor is not known, one for each vendor, saying which.
template <typename Predicate>
std::optional<Advice> FirstWay(const std::vector<Provider>& providers, const Situation& situation, Predicate wanted) {
  std::optional<Advice> blocked;
  std::map<std::string_view, std::string> by_vendor;
  for (const Provider& provider : providers) {
    if (!wanted(provider) || !Fits(provider, situation)) continue;
    if (Is(situation, provider.setting, true) || IsTooLarge(provider, situation)) {
      if (!blocked) blocked = Blocked(provider, situation);
    } else if (const std::string obstacle = Obstacle(provider, situation); !obstacle.empty()) {
      if (!blocked) blocked = Advice{Advice::Kind::kBlocked, obstacle};
    } else if (situation.vendor.empty() && !provider.vendor.empty()) {
      by_vendor.try_emplace(
          provider.vendor, fmt::format("{} only: {}", DisplayName(provider.vendor), Offered(provider, situation).text));
    } else {
      return Offered(provider, situation);
    }
  }
  if (by_vendor.empty()) return blocked;
  std::vector<std::string> ways;
  ways.reserve(by_vendor.size());
  for (const auto& [vendor, way] : by_vendor) ways.push_back(way);
  return Advice{Advice::Kind::kOwn, Join(ways, " ")};
}

// "SGLang, vLLM, FlashInfer": the others who offer it on the vendor.
std::string OtherProviders(const std::vector<Provider>& providers, const Situation& situation) {
  std::vector<std::string> names;
  for (const Provider& provider : providers) {
    if (provider.engine == situation.engine || !RunsOn(provider, situation.vendor)) continue;
    const std::string_view name = DisplayName(provider.engine);
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  }
  return Join(names, ", ");
}

}  // namespace

Advice Advise(const std::vector<Provider>& providers, const Situation& situation) {
  const std::string_view engine = situation.engine;
  if (auto own = FirstWay(providers, situation, [&](const Provider& provider) { return provider.engine == engine; })) {
    return *own;
  }
  const auto library =
      FirstWay(providers, situation, [](const Provider& provider) { return IsLibrary(provider.engine); });
  const std::string place = situation.vendor.empty() ? "" : fmt::format(" on {}", DisplayName(situation.vendor));
  const std::string others = OtherProviders(providers, situation);
  if (engine.empty()) {
    if (library) return {Advice::Kind::kLibrary, library->text};
    if (others.empty()) return {.text = fmt::format("Write a kernel for it: no ready-made form is known{}.", place)};
    return {Advice::Kind::kLibrary,
            fmt::format("Available in {}. Set the framework option to get your engine's switch.", others)};
  }
  const std::string none = fmt::format("No switch for this is known in {}{}", DisplayName(engine), place);
  if (library) return {Advice::Kind::kLibrary, fmt::format("{}. {}", none, library->text)};
  return {.text =
              others.empty() ? none + ": it takes a new kernel." : fmt::format("{}: port it from {}.", none, others)};
}

}  // namespace stepscope::catalog
