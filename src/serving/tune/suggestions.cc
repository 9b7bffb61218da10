#include "serving/tune/suggestions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::tune {
namespace {

using engines::Symptom;

// The value to try for one factor, or the reason why there is none.
struct ScaledValue {
  std::optional<double> value;
  std::string why_not;
};

// Raises a request limit whose value is not known to the power of two that fits the load.
ScaledValue RaiseUnknownLimit(const engines::TunableFlag& tunable, double batch) {
  const double needed = std::min(std::exp2(std::ceil(std::log2(batch))), tunable.max);
  if (needed > tunable.default_value && batch > tunable.default_value) return {needed};
  return {.why_not = fmt::format("its current value is not known, and its default of at least {} is enough for this "
                                 "load. Set it in the launch command if you want it raised",
                                 tunable.default_value)};
}

ScaledValue ScaleFlag(const std::string& flag, double factor, const ServerSettings& settings, double batch) {
  const engines::TunableFlag& tunable = FindTunableFlag(flag, settings.engine());
  const bool raises = factor > 1;
  std::optional<double> now = settings.CurrentValue(flag);
  if (tunable.limits_batch) {
    if (tunable.per_replica) batch = std::ceil(batch / settings.Replicas());
    if (raises && !now && tunable.default_value > 0) return RaiseUnknownLimit(tunable, batch);
    if (raises && now >= batch) return {.why_not = fmt::format("it is {}, which this load does not exceed", *now)};
    if (!raises) now = std::min(now.value_or(batch), batch);
  }
  // Scaling the far end of a range of defaults moves the value the right way on any GPU.
  if (!now && tunable.max_default > 0) now = raises ? tunable.max_default : tunable.default_value;
  if (!now)
    return {.why_not = "its current value is not known. Set it in the launch command, or give values with --vary"};
  // If the engine divides the value among attention groups, the limits apply to each group's part.
  const bool is_divided = tunable.reduction && tunable.reduction->factor == 0;
  const double groups = is_divided ? settings.AttentionGroups() : 1;
  double next = std::max(*now * factor, tunable.min * groups);
  if (tunable.max > 0) next = std::min(next, tunable.max * groups);
  next = tunable.max > 0 && tunable.max < 2 ? std::round(next * 100) / 100 : std::round(next);
  if (raises ? next > *now : next < *now) return {next};
  return {.why_not =
              fmt::format("it is already {:g}. Use --vary to try a {} value", *now, raises ? "higher" : "lower")};
}

// Sets `why_not` if the rule gives no change for a reason that the user should know.
std::vector<engines::Change> ChangesOf(const engines::TuningRule& rule, const ServerSettings& settings, double batch,
                                       std::string& why_not) {
  const std::optional<std::string> given = settings.GivenValue(rule.flag);
  std::vector<engines::Change> changes;
  if (rule.remove && given) changes.push_back({.remove = {rule.flag}});
  if (!rule.remove && rule.factors.empty() && rule.values.empty() && !given) changes.push_back({{rule.flag}});
  for (const std::string& value : rule.values) {
    if (value != given && value != settings.ReportedValue(rule.flag)) changes.push_back({{rule.flag, value}});
  }
  for (const std::string& factor : rule.factors) {
    const ScaledValue scaled = ScaleFlag(rule.flag, ParseNumber<double>(factor).value(), settings, batch);
    why_not = scaled.why_not;
    if (!scaled.value) continue;
    const server::Words flags = {rule.flag, fmt::format("{}", *scaled.value)};
    if (changes.empty() || changes.back().flags != flags) changes.push_back({flags});
  }
  if (changes.empty() || rule.skip_reason.empty()) return changes;
  why_not = rule.skip_reason;
  return {};
}

// Returns the total context that gives each of `parts` slots as much as a request has now. Returns nothing if the
// current total is enough or is not known.
std::optional<double> ContextFor(double parts, const std::string& flag, const ServerSettings& settings) {
  // If the user left the number of slots to the engine, each request may use the whole context.
  const double parts_now = std::max(1.0, server::FlagNumber(settings.GivenValue(flag).value_or("")).value_or(1));
  const std::string& context_flag = FindTunableFlag(flag, settings.engine()).divides_context;
  const double given = server::FlagNumber(settings.GivenValue(context_flag).value_or("")).value_or(0);
  const double each = settings.context() > 0 ? settings.context() : std::ceil(given / parts_now);
  return each > 0 && parts > parts_now && each * parts > given ? std::optional(each * parts) : std::nullopt;
}

}  // namespace

Suggestions SuggestChanges(const std::set<Symptom>& symptoms, const ServerSettings& settings, double batch) {
  Suggestions found;
  for (const engines::TuningRule& rule : settings.engine().tuning.rules) {
    const auto symptom = std::ranges::find_if(
        rule.symptoms, [&](Symptom each) { return each == Symptom::kAlways || symptoms.contains(each); });
    if (symptom == rule.symptoms.end()) continue;
    std::string why_not;
    std::vector<engines::Change> changes = ChangesOf(rule, settings, batch, why_not);
    if (changes.empty() && !why_not.empty()) found.not_tried.push_back({Describe(rule), why_not});
    for (engines::Change& change : changes) {
      found.candidates.push_back({.change = std::move(change),
                                  .source = Source::kSymptom,
                                  .reason = Describe(*symptom),
                                  .lossy = rule.lossy,
                                  .cause = ParseEnum<findings::Kind>(EnumName(*symptom))});
    }
  }
  return found;
}

engines::Change PreserveContextLength(engines::Change change, const ServerSettings& settings) {
  const std::vector<server::FlagUse> uses = server::FlagsIn(change.flags);
  const auto sets = [&](const std::string& flag) {
    return server::ValueOfFlag(uses, server::NamesOfFlag(flag, settings.engine())).has_value();
  };
  for (const server::FlagUse& use : uses) {
    const engines::TunableFlag& tunable = FindTunableFlag(use.flag(), settings.engine());
    const std::optional<double> value = server::FlagNumber(use.value());
    if (!value ||
        (!tunable.unless_flag.empty() && (settings.GivenValue(tunable.unless_flag) || sets(tunable.unless_flag))))
      continue;
    if (tunable.limits_prompts && value < settings.CurrentValue(use.flag()))
      change.flags.push_back(tunable.unless_flag);
    if (tunable.divides_context.empty() || sets(tunable.divides_context)) continue;
    if (const std::optional<double> context = ContextFor(*value, use.flag(), settings))
      change.flags.insert(change.flags.end(), {tunable.divides_context, fmt::format("{:.0f}", *context)});
  }
  return change;
}

std::string Describe(const engines::TuningRule& rule) {
  if (rule.remove) return "without " + rule.flag;
  if (!rule.factors.empty()) return rule.flag + " at " + Join(rule.factors, " or ") + " times its current value";
  return rule.values.empty() ? rule.flag : rule.flag + " " + Join(rule.values, " or ");
}

std::string Describe(Symptom symptom) {
  using enum Symptom;
  static const std::map<Symptom, std::string> kDescriptions = {
      {kAlways, "it is often worth trying"},
      {kRequestLimit, "requests wait at the request limit (request_limit)"},
      {kKvCapacity, "the KV cache is too small (kv_capacity)"},
      {kCacheEviction, "prefixes are evicted (cache_eviction)"},
      {kQueueing, "requests wait for an unknown cause (queueing)"},
      {kPreemption, "requests are preempted"},
      {kFullCache, "the KV cache is full"},
      {kBusyFrontEnd, "the front end saturates a CPU core"},
      {kSlowFirstToken, "TTFT limits the objective"},
      {kSlowTokens, "the time between tokens limits the objective"},
      {kCacheMisses, "shared prefixes miss the cache"},
      {kSpareGpus, "fewer GPUs may give more goodput per GPU"}};
  return kDescriptions.at(symptom);
}

}  // namespace stepscope::tune
