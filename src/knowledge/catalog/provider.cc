#include "knowledge/catalog/provider.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/core/text.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/setup_traits.h"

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

bool HasSetting(const AdviceContext& context, std::string_view setting, bool on) {
  const auto found = context.settings.find(setting);
  return found != context.settings.end() && found->second == on;
}

bool Fits(const Provider& provider, const AdviceContext& context) {
  const auto allows = [](const Pattern& pattern, std::string_view value) {
    return pattern.empty() || value.empty() || pattern.FoundIn(value);
  };
  return RunsOn(provider, context.vendor) && allows(provider.models, context.model) &&
         allows(provider.compute, context.compute);
}

bool IsTooLarge(const Provider& provider, const AdviceContext& context) {
  if (provider.max_tokens > 0 && context.tokens) return *context.tokens > provider.max_tokens;
  return provider.small_batches_only && context.large_batch;
}

Advice BlockedAdvice(const Provider& provider, const AdviceContext& context) {
  const bool on = HasSetting(context, provider.setting, true);
  if (provider.limit.empty()) {
    return {Advice::Kind::kBlocked, on ? "It is already on, but does not cover these kernels."
                                       : "The engine fuses these only in small batches, and these batches are large."};
  }
  const bool capped = provider.max_tokens > 0 && context.tokens > provider.max_tokens;
  return {Advice::Kind::kBlocked,
          fmt::format("{}{}{}.",
                      !on                           ? ""
                      : IsLibrary(provider.setting) ? fmt::format("{} is already on. ", DisplayName(provider.setting))
                                                    : "It is already on. ",
                      provider.limit, capped ? fmt::format(", and these have {}", *context.tokens) : "")};
}

// Returns why a setting that the provider needs cannot be turned on, or an empty string.
std::string UnmetNeed(const Provider& provider, const AdviceContext& context) {
  for (const engines::RemedyKind need : provider.needs) {
    const engines::Remedy* remedy = engines::FindRemedy(engines::FindEngine(context.engine), need);
    if (remedy == nullptr || HasSetting(context, EnumName(need), true) ||
        HasSetting(context, remedy->unless.setting, false))
      continue;
    if (HasSetting(context, remedy->unless.setting, true) || remedy->unless.models.FoundIn(context.model))
      return remedy->unless.text;
  }
  return "";
}

Advice OfferedAdvice(const Provider& provider, const AdviceContext& context) {
  Advice advice{Advice::Kind::kOwn};
  const auto add = [&](const std::string& text, const engines::Change& change) {
    advice.text += advice.text.empty() ? text : " " + text;
    advice.change.flags.insert(advice.change.flags.end(), change.flags.begin(), change.flags.end());
    advice.change.remove.insert(advice.change.remove.end(), change.remove.begin(), change.remove.end());
    advice.change.env.insert(change.env.begin(), change.env.end());
  };
  std::string caveats;
  for (const engines::RemedyKind need : provider.needs) {
    const engines::Remedy* remedy = engines::FindRemedy(engines::FindEngine(context.engine), need);
    if (remedy == nullptr || HasSetting(context, EnumName(need), true)) continue;
    if (!HasSetting(context, EnumName(need), false) && !remedy->if_not_known.empty())
      caveats += " " + remedy->if_not_known;
    // Advise dropping a flag only if it is known to be set.
    if (remedy->change.remove.empty() || HasSetting(context, EnumName(need), false)) add(remedy->text, remedy->change);
  }
  add(provider.how + "." + caveats, provider.change);
  return advice;
}

// Returns the advice of the first provider that applies. If the vendor is not known, each vendor gets an option.
template <typename Predicate>
std::optional<Advice> FirstApplicable(const std::vector<Provider>& providers, const AdviceContext& context,
                                      Predicate wanted) {
  std::optional<Advice> blocked;
  std::map<std::string_view, std::string> by_vendor;
  for (const Provider& provider : providers) {
    if (!wanted(provider) || !Fits(provider, context)) continue;
    if (HasSetting(context, provider.setting, true) || IsTooLarge(provider, context)) {
      if (!blocked) blocked = BlockedAdvice(provider, context);
    } else if (const std::string obstacle = UnmetNeed(provider, context); !obstacle.empty()) {
      if (!blocked) blocked = Advice{Advice::Kind::kBlocked, obstacle};
    } else if (context.vendor.empty() && !provider.vendor.empty()) {
      by_vendor.try_emplace(provider.vendor, fmt::format("{} only: {}", DisplayName(provider.vendor),
                                                         OfferedAdvice(provider, context).text));
    } else {
      return OfferedAdvice(provider, context);
    }
  }
  if (by_vendor.empty()) return blocked;
  std::string text;
  for (const auto& [vendor, option] : by_vendor) text += (text.empty() ? "" : " ") + option;
  return Advice{Advice::Kind::kOwn, text};
}

// Lists the others that offer it for this vendor, such as "SGLang, vLLM, FlashInfer".
std::string OtherProviders(const std::vector<Provider>& providers, const AdviceContext& context) {
  std::vector<std::string> names;
  for (const Provider& provider : providers) {
    if (provider.engine == context.engine || !RunsOn(provider, context.vendor)) continue;
    const std::string_view name = DisplayName(provider.engine);
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  }
  return Join(names, ", ");
}

}  // namespace

Advice Advise(const std::vector<Provider>& providers, const AdviceContext& context) {
  const std::string_view engine = context.engine;
  if (auto own =
          FirstApplicable(providers, context, [&](const Provider& provider) { return provider.engine == engine; })) {
    return *own;
  }
  const auto library =
      FirstApplicable(providers, context, [](const Provider& provider) { return IsLibrary(provider.engine); });
  const std::string place = context.vendor.empty() ? "" : fmt::format(" on {}", DisplayName(context.vendor));
  const std::string others = OtherProviders(providers, context);
  if (engine.empty()) {
    if (library) return {Advice::Kind::kLibrary, library->text};
    if (others.empty()) return {.text = fmt::format("No existing kernel is known{}, so it needs a new one.", place)};
    return {Advice::Kind::kLibrary,
            fmt::format("Available in {}. If you run one of them, name it with --framework to get its flag.", others)};
  }
  const std::string none = fmt::format("No switch for this is known in {}{}", DisplayName(engine), place);
  if (library) return {Advice::Kind::kLibrary, fmt::format("{}. {}", none, library->text)};
  return {.text = others.empty() ? none + ", so it needs a new kernel."
                                 : fmt::format("{}: port it from {}.", none, others)};
}

}  // namespace stepscope::catalog
