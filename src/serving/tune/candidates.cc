#include "serving/tune/candidates.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "serving/server/launch_plan.h"
#include "serving/server/server.h"

namespace stepscope::tune {
namespace {

using engines::Symptom;

bool IsVariableName(const std::string& name) {
  static const Pattern kName("^[A-Z_][A-Z0-9_]+$");
  return kName.FoundIn(name);
}

std::string FlagOfName(const std::string& name, const engines::Engine& engine) {
  if (name.starts_with('-')) return name;
  const bool is_short =
      name.size() == 1 || server::NamesOfFlag('-' + name, engine).size() > 1 || engine.flags.flags.contains('-' + name);
  return (is_short ? "-" : "--") + name;
}

void AddVaried(const std::string& text, const engines::Engine& engine, std::vector<Candidate>& candidates) {
  const std::size_t equals = text.find('=');
  const std::string name(Trim(text.substr(0, equals)));
  const std::string values = equals == text.npos ? "" : text.substr(equals + 1);
  const std::vector<std::string_view> list = Split(values, ',');
  if (Trim(Replaced(name, "-", "")).empty() || Contains(name, " ") || values.empty() || Contains(values, "{") ||
      std::ranges::any_of(list, [](std::string_view value) { return Trim(value).empty(); })) {
    throw InputError(fmt::format(
        "--vary {} is not a flag's name with values, such as --vary max-num-seqs=64,256. For a switch, or a value with "
        "a comma, use --try.",
        name));
  }
  for (const std::string_view each : list) {
    const std::string value(Trim(each));
    candidates.push_back({IsVariableName(name) ? engines::Change{.env = {{name, value}}}
                                               : engines::Change{.flags = {FlagOfName(name, engine), value}}});
  }
}

engines::Change ChangeOfTry(const std::string& text) {
  engines::Change change;
  for (const std::string& word : server::ShellWords(text)) {
    const std::string name = word.substr(0, word.find('='));
    const bool is_value = !change.flags.empty() && !IsVariableName(name);
    if (server::LooksLikeFlag(word) || is_value) {
      change.flags.push_back(word);
    } else if (name != word && !name.empty()) {
      change.env[name] = word.substr(name.size() + 1);
    } else {
      throw InputError(
          fmt::format("--try takes flags or NAME=value, and {} is neither. Write it like --try '--parallel 4'.", word));
    }
  }
  if (change.empty()) throw InputError("a --try is empty. Write it like --try '--parallel 4'.");
  return change;
}

const engines::Knob& KnobNamed(const std::string& flag, const engines::Engine& engine) {
  static const engines::Knob kUnlisted;
  const auto knob = engine.tuning.knobs.find(server::NamesOfFlag(flag, engine).front());
  return knob == engine.tuning.knobs.end() ? kUnlisted : knob->second;
}

std::vector<engines::Change> ChangesOf(const engines::Move& move, const Settings& settings, double batch) {
  const std::optional<std::string> given =
      server::LaunchLine(settings.command, &settings.engine).Flag(server::NamesOfFlag(move.flag, settings.engine));
  if (move.drop) return given ? std::vector{engines::Change{.remove = {move.flag}}} : std::vector<engines::Change>{};
  std::vector<engines::Change> changes;
  if (move.times.empty() && move.values.empty() && !given) changes.push_back({{move.flag}});
  for (const std::string& value : move.values) {
    if (value != given && value != settings.Resolved(move.flag)) changes.push_back({{move.flag, value}});
  }
  const engines::Knob& knob = KnobNamed(move.flag, settings.engine);
  for (const std::string& text : move.times) {
    const double factor = ParseNumber<double>(text).value_or(1);
    std::optional<double> now = settings.Number(move.flag);
    // A limit that the load does not reach is not what holds it back.
    if (knob.limits_batch && factor > 1 && now >= batch) continue;
    if (knob.limits_batch && factor < 1) now = std::min(now.value_or(batch), batch);
    if (!now) continue;
    double next = std::max(*now * factor, knob.least);
    if (knob.most > 0) next = std::min(next, knob.most);
    next = knob.most > 0 && knob.most < 2 ? std::round(next * 100) / 100 : std::round(next);
    if (factor > 1 ? next > *now : next < *now) changes.push_back({{move.flag, fmt::format("{}", next)}});
  }
  return changes;
}

}  // namespace

std::vector<std::string> WordsOf(const engines::Change& change) {
  std::vector<std::string> words;
  words.reserve(change.env.size() + change.flags.size());
  for (const auto& [name, value] : change.env) words.push_back(fmt::format("{}={}", name, value));
  words.insert(words.end(), change.flags.begin(), change.flags.end());
  return words;
}

std::string Describe(const engines::Change& change) {
  return std::string(
      Trim(server::ShellLine(WordsOf(change)) + (change.remove.empty() ? "" : " without " + Join(change.remove, " "))));
}

std::string KnobOf(const engines::Change& change, const engines::Engine& engine) {
  std::vector<std::string> names = change.remove;
  for (const auto& [name, value] : change.env) names.push_back(name);
  for (const std::string& word : change.flags) {
    if (server::LooksLikeFlag(word)) names.push_back(server::NamesOfFlag(word, engine).front());
  }
  return Join(names, " ");
}

std::vector<Candidate> UsersCandidates(const std::vector<std::string>& vary, const std::vector<std::string>& tries,
                                       const engines::Engine& engine) {
  std::vector<Candidate> candidates;
  for (const std::string& text : vary) AddVaried(text, engine, candidates);
  for (const std::string& text : tries) candidates.push_back({ChangeOfTry(text)});
  return candidates;
}

std::optional<std::string> Settings::Resolved(const std::string& flag) const {
  std::vector<std::string> keys = KnobNamed(flag, engine).keys;
  const std::string name = server::NamesOfFlag(flag, engine).front();
  if (keys.empty()) keys = {Replaced(name.substr(std::min(name.size(), name.find_first_not_of('-'))), "-", "_")};
  for (const std::string& key : keys) {
    if (std::optional<std::string> value = server::FieldOfInfo(info, key)) return value;
    if (info.contains(key)) return DumpJson(info[key], -1);
  }
  return std::nullopt;
}

std::optional<double> Settings::Number(const std::string& flag) const {
  const std::optional<std::string> given = server::LaunchLine(command, &engine).Flag(server::NamesOfFlag(flag, engine));
  for (const std::optional<std::string>& text : {given, Resolved(flag)}) {
    if (const auto number = ParseNumber<double>(server::NumberText(text.value_or(""))); number > 0) return number;
  }
  const double usual = KnobNamed(flag, engine).usual;
  return usual > 0 ? std::optional(usual) : std::nullopt;
}

std::vector<Candidate> CandidatesFor(const std::set<Symptom>& symptoms, const Settings& settings, double batch) {
  std::vector<Candidate> candidates;
  for (const engines::Move& move : settings.engine.tuning.moves) {
    const auto symptom = std::ranges::find_if(
        move.symptoms, [&](Symptom each) { return each == Symptom::kAlways || symptoms.contains(each); });
    if (symptom == move.symptoms.end()) continue;
    for (engines::Change& change : ChangesOf(move, settings, batch))
      candidates.push_back({std::move(change), Source::kSymptom, Describe(*symptom), std::nullopt, move.lossy});
  }
  return candidates;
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
