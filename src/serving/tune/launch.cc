#include "serving/tune/launch.h"

#include <algorithm>

namespace stepscope::tune {
namespace {

constexpr const char* kLaunchSchema = "stepscope.tune_launch/1";

template <typename Enum>
Enum EnumOf(const Json& name) {
  const std::optional<Enum> value = ParseEnum<Enum>(name.get<std::string>());
  if (!value) throw Json::other_error::create(0, "a name is not known: " + name.get<std::string>(), &name);
  return *value;
}

// Calls visit(key, member) for each member that is stored as it is. The format calls a reference "rival" and a score
// "merit".
void ForEachPlainField(auto& launch, const auto& visit) {
  visit("number", launch.number);
  visit("command", launch.command);
  visit("rival", launch.reference);
  visit("problem", launch.problem);
  visit("seconds", launch.seconds);
  visit("start_seconds", launch.start_seconds);
  visit("accuracy_seconds", launch.accuracy_seconds);
  visit("engine", launch.engine);
  visit("gpus", launch.gpus);
  visit("context", launch.context);
  visit("logged", launch.logged);
  visit("script_words", launch.script_words);
  visit("checked", launch.checked);
  visit("answers", launch.answers);
  visit("profile", launch.profile);
  visit("server_info", launch.info);
}

Json AdviceJson(const Candidate& advice) {
  Json json = {{"flags", advice.change.flags},
               {"env", advice.change.env},
               {"remove", advice.change.remove},
               {"title", advice.reason},
               {"saved_share", OrNull(advice.saved_share)},
               {"lossy", advice.lossy}};
  if (!advice.cause) return json;
  const Prediction& prediction = advice.prediction;
  json.update({{"cause", EnumName(*advice.cause)},
               {"concurrency", prediction.load.concurrency},
               {"rate", prediction.load.rate}});
  for (const auto& [key, bound] : {std::pair("ttft_bound", prediction.ttft), {"gap_bound", prediction.gap}}) {
    if (bound) json[key] = {{"measured_ns", bound->measured}, {"at_best_ns", bound->at_best}};
  }
  return json;
}

Candidate AdviceFromJson(const Json& json) {
  Candidate advice{{json.at("flags"), json.at("env"), json.at("remove")},
                   Source::kFinding,
                   json.at("title"),
                   NumberAt(json, "saved_share"),
                   json.at("lossy")};
  if (!json.contains("cause")) return advice;
  const auto bound = [&](const char* key) -> std::optional<findings::TailBound> {
    if (!json.contains(key)) return std::nullopt;
    return findings::TailBound{json[key].at("measured_ns"), json[key].at("at_best_ns")};
  };
  advice.cause = EnumOf<findings::Kind>(json["cause"]);
  advice.prediction = {{json.at("concurrency"), json.at("rate")}, bound("ttft_bound"), bound("gap_bound")};
  return advice;
}

bool IsPlausible(const Launch& launch) {
  const auto is_valid = [](const Measurement& each) {
    return each.requests() > 0 && each.value >= 0 && each.score >= 0;
  };
  const bool needs_runs = launch.status == Status::kOk && launch.purpose != Purpose::kProfile;
  return !launch.command.empty() && launch.seconds >= 0 && launch.seconds < 1e9 &&
         !(needs_runs && launch.runs.empty()) && std::ranges::all_of(launch.runs, is_valid);
}

}  // namespace

const Measurement* Launch::best() const {
  const auto found = std::ranges::max_element(
      runs, {}, [](const Measurement& run) { return std::pair(!run.missed_rate(), run.score); });
  return found == runs.end() ? nullptr : &*found;
}

const Measurement* Launch::At(bench::Point point) const {
  const auto found = std::ranges::find(runs, point, &Measurement::point);
  return found == runs.end() ? nullptr : &*found;
}

ServerSettings Launch::SettingsFor(const engines::Engine& its_engine) const {
  server::Words words = script_words;
  words.insert(words.end(), words.empty() ? command.begin() : std::ranges::find_if(command, server::LooksLikeFlag),
               command.end());
  return {its_engine, words, info, logged, context};
}

Json ToJson(const Launch& launch) {
  const auto run_json = [](const Measurement& run) {
    return Json{{"value", run.value}, {"merit", run.score}, {"fields", run.fields}};
  };

  Json json = {{"schema", kLaunchSchema}, {"purpose", EnumName(launch.purpose)}, {"status", EnumName(launch.status)}};
  ForEachPlainField(launch, [&](const char* key, const auto& member) { json[key] = member; });
  json["symptoms"] = JsonArray(launch.symptoms, EnumName<engines::Symptom>);
  json["warnings"] = stepscope::ToJson(launch.warnings);
  json["advice"] = JsonArray(launch.advice, AdviceJson);
  json["runs"] = JsonArray(launch.runs, run_json);
  return json;
}

Launch LaunchFromJson(const Json& json) {
  Launch launch{.purpose = EnumOf<Purpose>(json.at("purpose")), .status = EnumOf<Status>(json.at("status"))};
  ForEachPlainField(launch, [&](const std::string& key, auto& member) {
    const bool is_optional = key == "context" || key == "logged" || key == "script_words";  // 0.1.0 lacked these.
    if (!is_optional || json.contains(key)) json.at(key).get_to(member);
  });
  for (const Json& run : json.at("runs")) {
    Measurement& measured = launch.runs.emplace_back(run.at("fields"));
    measured.value = run.at("value");
    measured.score = run.at("merit");
  }
  if (json.at("schema") != kLaunchSchema || !IsPlausible(launch))
    throw Json::other_error::create(0, "not a launch record", &json);
  for (const Json& name : json.at("symptoms")) launch.symptoms.insert(EnumOf<engines::Symptom>(name));
  // 0.1.0 stored a preemption without its cause.
  if (launch.symptoms.contains(engines::Symptom::kPreemption)) launch.symptoms.insert(engines::Symptom::kKvCapacity);
  for (const Json& warning : json.at("warnings"))
    launch.warnings.push_back({warning.at("code"), warning.at("message")});
  for (const Json& each : json.at("advice")) launch.advice.push_back(AdviceFromJson(each));
  return launch;
}

}  // namespace stepscope::tune
