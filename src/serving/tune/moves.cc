#include "serving/tune/moves.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::tune {
namespace {

using engines::Symptom;

// The value to try for one factor, or else why there is none.
struct ScaledValue {
  std::optional<double> value;
  std::string why_not;
};

// For a limit on requests that holds them back and whose value is not known, the load itself says what is needed.
ScaledValue RaiseUnknownLimit(const engines::Knob& knob, double batch) {
  const double needed = std::min(std::exp2(std::ceil(std::log2(batch))), knob.most);
  if (needed > knob.usual && batch > knob.usual) return {needed};
  return {.why_not = fmt::format("its present value is not known, and by default it is at least {}, which is enough "
                                 "for this load. Give it on the line to have it raised",
                                 knob.usual)};
}

ScaledValue ScaleFlag(const std::string& flag, double factor, const Settings& settings, double batch) {
  const engines::Knob& knob = KnobNamed(flag, settings.engine());
  const bool raises = factor > 1;
  std::optional<double> now = settings.Number(flag);
  if (knob.limits_batch) {
    if (knob.per_replica) batch = std::ceil(batch / settings.Replicas());
    if (raises && !now && knob.usual > 0) return RaiseUnknownLimit(knob, batch);
    if (raises && now >= batch) return {.why_not = fmt::format("it is {}, which this load does not exceed", *now)};
    if (!raises) now = std::min(now.value_or(batch), batch);
  }
  // From the far end of its defaults, the move goes the right way on any machine.
  if (!now && knob.highest_usual > 0) now = raises ? knob.highest_usual : knob.usual;
  if (!now) return {.why_not = "its present value is not known. Give it on the line, or name values with --vary"};
  // The limits are those of one group's part.
  const bool is_divided = knob.reduction && knob.reduction->times == 0;
  const double groups = is_divided ? settings.AttentionGroups() : 1;
  double next = std::max(*now * factor, knob.least * groups);
  if (knob.most > 0) next = std::min(next, knob.most * groups);
  next = knob.most > 0 && knob.most < 2 ? std::round(next * 100) / 100 : std::round(next);
  if (raises ? next > *now : next < *now) return {next};
  return {.why_not = fmt::format("it is {:g} already, and tune goes no {} unasked", *now, raises ? "higher" : "lower")};
}

// `why_not` is set where there are none for a reason that the user should know.
std::vector<engines::Change> ChangesOf(const engines::Move& move, const Settings& settings, double batch,
                                       std::string& why_not) {
  const std::optional<std::string> given = settings.Given(move.flag);
  std::vector<engines::Change> changes;
  if (move.drop && given) changes.push_back({.remove = {move.flag}});
  if (!move.drop && move.times.empty() && move.values.empty() && !given) changes.push_back({{move.flag}});
  for (const std::string& value : move.values) {
    if (value != given && value != settings.Reported(move.flag)) changes.push_back({{move.flag, value}});
  }
  for (const std::string& factor : move.times) {
    const ScaledValue scaled = ScaleFlag(move.flag, ParseNumber<double>(factor).value_or(1), settings, batch);
    why_not = scaled.why_not;
    if (!scaled.value) continue;
    const server::Words flags = {move.flag, fmt::format("{}", *scaled.value)};
    if (changes.empty() || changes.back().flags != flags) changes.push_back({flags});
  }
  if (changes.empty() || move.held_back.empty()) return changes;
  why_not = move.held_back;
  return {};
}

// The context that gives each of `parts` requests as much as one has now. Nothing where the present one does, or is
// not known.
std::optional<double> ContextFor(double parts, const std::string& flag, const Settings& settings) {
  // Where the number of parts is left to the engine, each request may use the whole context.
  const double parts_now = std::max(1.0, server::FlagNumber(settings.Given(flag).value_or("")).value_or(1));
  const std::string& context_flag = KnobNamed(flag, settings.engine()).divides_context;
  const double given = server::FlagNumber(settings.Given(context_flag).value_or("")).value_or(0);
  const double each = settings.context() > 0 ? settings.context() : std::ceil(given / parts_now);
  return each > 0 && parts > parts_now && each * parts > given ? std::optional(each * parts) : std::nullopt;
}

}  // namespace

Suggestions SuggestMoves(const std::set<Symptom>& symptoms, const Settings& settings, double batch) {
  Suggestions found;
  for (const engines::Move& move : settings.engine().tuning.moves) {
    const auto symptom = std::ranges::find_if(
        move.symptoms, [&](Symptom each) { return each == Symptom::kAlways || symptoms.contains(each); });
    if (symptom == move.symptoms.end()) continue;
    std::string why_not;
    std::vector<engines::Change> changes = ChangesOf(move, settings, batch, why_not);
    if (changes.empty() && !why_not.empty()) found.not_tried.push_back({Describe(move), why_not});
    for (engines::Change& change : changes)
      found.candidates.push_back({std::move(change), Source::kSymptom, Describe(*symptom), std::nullopt, move.lossy});
  }
  return found;
}

engines::Change KeepingLongPrompts(engines::Change change, const Settings& settings) {
  const std::vector<server::FlagUse> uses = server::FlagsIn(change.flags);
  const auto sets = [&](const std::string& flag) {
    return server::ValueOfFlag(uses, server::NamesOfFlag(flag, settings.engine())).has_value();
  };
  for (const server::FlagUse& use : uses) {
    const engines::Knob& knob = KnobNamed(use.flag(), settings.engine());
    const std::optional<double> value = server::FlagNumber(use.value());
    if (!value || (!knob.unless.empty() && (settings.Given(knob.unless) || sets(knob.unless)))) continue;
    if (knob.limits_prompts && value < settings.Number(use.flag())) change.flags.push_back(knob.unless);
    if (knob.divides_context.empty() || sets(knob.divides_context)) continue;
    if (const std::optional<double> context = ContextFor(*value, use.flag(), settings))
      change.flags.insert(change.flags.end(), {knob.divides_context, fmt::format("{:.0f}", *context)});
  }
  return change;
}

std::string Describe(const engines::Move& move) {
  if (move.drop) return "without " + move.flag;
  return std::string(
      Trim(move.flag + (move.times.empty() ? " " + Join(move.values, " or ") : " times " + Join(move.times, " or "))));
}

std::string Describe(Symptom symptom) {
  switch (symptom) {
    case Symptom::kAlways:
      return "often worth a trial";
    case Symptom::kQueueing:
      return "requests wait in the queue";
    case Symptom::kPreemption:
      return "requests are preempted";
    case Symptom::kFullCache:
      return "the KV cache is full";
    case Symptom::kBusyFrontEnd:
      return "the front end fills a core";
    case Symptom::kSlowFirstToken:
      return "the first token is the limit";
    case Symptom::kSlowTokens:
      return "the time between tokens is the limit";
    case Symptom::kCacheMisses:
      return "shared prefixes miss the cache";
    case Symptom::kSpareGpus:
      return "fewer GPUs may serve more each";
  }
  return "";
}

}  // namespace stepscope::tune
